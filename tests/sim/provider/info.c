/* What the simulated libfabric has on offer. */
#include "tests/sim/provider/parts.h"

enum { FAILING_CALL_ODDS = 4 };

/* An fi_info with all that it points to. */
struct offer {
	struct fi_info info;
	struct fi_tx_attr transmit;
	struct fi_rx_attr receive;
	struct fi_ep_attr endpoint;
	struct fi_domain_attr domain;
	struct fi_fabric_attr fabric;
	union {
		struct sockaddr_in ip;
		char bytes[EFA_ADDRESS_BYTES];
	} source;
};

size_t address_bytes(void)
{
	return scenario.tcp ? sizeof(struct sockaddr_in) : EFA_ADDRESS_BYTES;
}

bool call_fails(const struct adapter *adapter, const char *call)
{
	if (!adapter->defects[DEFECT_FAILING_CALLS] || !one_in(FAILING_CALL_ODDS))
		return false;
	tell("%s: %s fails", adapter->name, call);
	report->tallies[TALLY_FAILED_CALLS]++;
	return true;
}

static struct offer *blank_offer(void)
{
	struct offer *offer = NEW(struct offer, .info.next = NULL);

	offer->info.tx_attr = &offer->transmit;
	offer->info.rx_attr = &offer->receive;
	offer->info.ep_attr = &offer->endpoint;
	offer->info.domain_attr = &offer->domain;
	offer->info.fabric_attr = &offer->fabric;
	return offer;
}

static struct fi_info *offer_of(struct adapter *adapter)
{
	struct offer *offer = blank_offer();

	offer->source.ip = adapter_address(adapter, 0);
	offer->info.caps = FI_MSG | FI_RMA;
	offer->info.mode = FI_CONTEXT2;
	offer->info.addr_format = scenario.tcp ? FI_SOCKADDR_IN : FI_ADDR_EFA;
	offer->info.src_addr = &offer->source;
	offer->info.src_addrlen = address_bytes();
	offer->transmit.inject_size = scenario.inject_bytes;
	offer->endpoint.type = FI_EP_RDM;
	offer->endpoint.max_msg_size = GIB;
	offer->domain.name = offer->fabric.name = adapter->name;
	offer->domain.cq_data_size = sizeof(uint32_t);
	offer->domain.mr_key_size = sizeof(uint64_t);
	if (scenario.rdma_memory)
		offer->domain.mr_mode =
			FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	offer->fabric.prov_name = scenario.tcp ? "tcp" : "efa";
	return &offer->info;
}

int fi_getinfo(UNUSED uint32_t version, UNUSED const char *node, UNUSED const char *service,
	       UNUSED uint64_t flags, UNUSED const struct fi_info *hints, struct fi_info **info)
{
	if (call_fails(&network.adapters[0][0], "fi_getinfo"))
		return -FI_ENOMEM;
	for (unsigned host = 0; host < scenario.hosts; host++) {
		for (unsigned rail = 0; rail < network.rails[host]; rail++) {
			*info = offer_of(&network.adapters[host][rail]);
			info = &(*info)->next;
		}
	}
	return 0;
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
	if (!info)
		return &blank_offer()->info;

	struct adapter *adapter = adapter_named(info->domain_attr->name);

	return call_fails(adapter, "fi_dupinfo") ? NULL : offer_of(adapter);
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
	return FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION);
}

const char *fi_strerror(int error)
{
	return strerror(error);
}
