/* What the simulated libfabric reports, for the hints that it is given. */
#include "tests/sim/faults.h"
#include "tests/sim/provider/parts.h"

#define CAPABILITIES \
	(FI_MSG | FI_RMA | FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | \
	 FI_REMOTE_WRITE)

enum { FAILING_CALL_ODDS = 4 };

bool provider_is_broken;

bool call_fails(const struct adapter *adapter, const char *call)
{
	if (!faults_take_call() &&
	    (!adapter->defects[DEFECT_FAILING_CALLS] || !one_in(FAILING_CALL_ODDS)))
		return false;
	tell("%s: %s fails", adapter->name, call);
	report->tallies[TALLY_FAILED_CALLS]++;
	return true;
}

static struct fi_info *copy_description(const struct description *original)
{
	struct description *description =
		memcpy(heap_take(sizeof(*description)), original, sizeof(*description));

	description->info.next = NULL;
	description->info.src_addr = description->adapter ? &description->source : NULL;
	description->info.tx_attr = &description->transmit;
	description->info.rx_attr = &description->receive;
	description->info.ep_attr = &description->endpoint;
	description->info.domain_attr = &description->domain;
	description->info.fabric_attr = &description->fabric;
	return &description->info;
}

static struct description draft_description(const struct personality *kind,
					    const struct fi_info *hints)
{
	uint64_t gpus = scenario.hmem ? hints->caps & FI_HMEM : 0;
	bool catches = kind->direct && scenario.demands_receives;

	return (struct description){
		.kind = kind,
		.info = {.caps = CAPABILITIES | gpus,
			 .mode = kind->mode | (catches ? FI_RX_CQ_DATA : 0),
			 .addr_format = kind->address_format,
			 .src_addrlen = kind->address_bytes},
		.transmit.inject_size = kind->inject_bytes,
		.endpoint = {.type = FI_EP_RDM, .max_msg_size = kind->largest_write},
		.domain = {.mr_mode = kind->mr_mode | (gpus ? FI_MR_HMEM : 0),
			   .cq_data_size = kind->data_bytes,
			   .mr_key_size = kind->data_bytes},
		.fabric = {.name = (char *)kind->name, .prov_name = (char *)kind->provider},
	};
}

static bool satisfies(const struct description *description, const struct fi_info *hints)
{
	return !(hints->caps & ~description->info.caps) &&
	       !(description->info.mode & ~hints->mode) &&
	       !(description->domain.mr_mode & ~hints->domain_attr->mr_mode) &&
	       hints->domain_attr->cq_data_size <= description->domain.cq_data_size &&
	       hints->ep_attr->type == FI_EP_RDM && !hints->tx_attr->msg_order;
}

static void add_descriptions(struct fi_info **end, struct description description)
{
	for (unsigned host = 0; host < scenario.hosts; host++) {
		for (unsigned rail = 0; rail < network.rails[host]; rail++) {
			description.adapter = &network.adapters[host][rail];
			description.domain.name = description.adapter->name;
			description.source.ip = adapter_address(description.adapter, 0);
			*end = copy_description(&description);
			end = &(*end)->next;
		}
	}
}

int fi_getinfo(uint32_t version, UNUSED const char *node, UNUSED const char *service,
	       UNUSED uint64_t flags, const struct fi_info *hints, struct fi_info **info)
{
	SERIALIZE();
	*info = NULL;
	if (version > scenario.library)
		return -FI_ENOSYS;
	if (call_fails(&network.adapters[0][0], "fi_getinfo"))
		return -FI_ENOMEM;

	struct description description = draft_description(scenario.kind, hints);

	description.fabric.api_version = version;
	if (satisfies(&description, hints))
		add_descriptions(info, description);
	return *info ? 0 : -FI_ENODATA;
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
	SERIALIZE();
	const struct description *description = (const struct description *)info;

	if (!description)
		return provider_is_broken || call_fails(&network.adapters[0][0], "fi_allocinfo")
			       ? NULL
			       : copy_description(&(struct description){0});
	return call_fails(description->adapter, "fi_dupinfo") ? NULL
							      : copy_description(description);
}

void fi_freeinfo(struct fi_info *info)
{
	for (struct fi_info *next; info; info = next) {
		next = info->next;
		free(info);
	}
}

uint32_t fi_version(void)
{
	return scenario.library;
}

const char *fi_strerror(int error)
{
	return strerror(error);
}
