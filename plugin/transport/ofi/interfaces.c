/*
 * Completes libfabric's list of IP interfaces from the kernel's. libfabric leaves out those that
 * have no carrier or no address yet, and gives loopback no address but 127.0.0.1.
 */
#include <limits.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "plugin/transport/ip/identity.h"
#include "plugin/transport/ofi/provider.h"
#include "plugin/util/parse.h"
#include "plugin/util/sysfs.h"

struct completion {
	struct nic_list *list;
	int family; /* that NCCL_SOCKET_FAMILY allows, or AF_UNSPEC */
	struct survey survey;
	struct wire *wires;
};

static struct address address_of(const struct fi_info *info)
{
	struct address address = {.size = (uint8_t)MIN(info->src_addrlen, ADDRESS_BYTES_MAX)};

	memcpy(address.bytes, info->src_addr, address.size);
	return address;
}

static bool set_address(struct fi_info *info, const struct address *address)
{
	void *bytes = realloc(info->src_addr, address->size);

	if (!bytes)
		return false;
	info->src_addr = memcpy(bytes, address->bytes, address->size);
	info->src_addrlen = address->size;
	info->addr_format =
		address_ip_family(address) == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
	return true;
}

static const struct interface_address *best_address(const struct completion *work,
						    const struct interface *interface)
{
	static const int families[] = {AF_INET, AF_INET6};
	const struct interface_address *best = NULL;

	for (size_t i = 0; i < COUNT_OF(families) && !best; i++) {
		if (work->family == AF_UNSPEC || work->family == families[i])
			best = ip_choose_address(&work->survey, interface->index, interface->name,
						 families[i], NULL);
	}
	return best;
}

/* Until it has one, an interface is taken to be of the same family as the others. */
static struct address no_address(const struct completion *work)
{
	int family = work->family;

	for (unsigned i = 0; work->family == AF_UNSPEC && i < work->survey.address_count; i++) {
		if (family != AF_INET)
			family = address_ip_family(&work->survey.addresses[i].address);
	}

	struct address address = {.size = family == AF_INET6 ? sizeof(struct sockaddr_in6)
							     : sizeof(struct sockaddr_in)};

	((struct sockaddr *)address.bytes)->sa_family = family == AF_INET6 ? AF_INET6 : AF_INET;
	return address;
}

static const struct wire *wire_of(const struct completion *work, const struct interface *interface)
{
	return &work->wires[interface - work->survey.interfaces];
}

static bool wire_has_address(const struct completion *work, const struct wire *wire)
{
	for (unsigned i = 0; i < work->survey.address_count; i++) {
		const struct interface *owner =
			survey_find(&work->survey, work->survey.addresses[i].index);

		if (owner && wire_of(work, owner)->id == wire->id)
			return true;
	}
	return false;
}

/* On a fabric that routes to each host, the NICs have no addresses and the host has one. */
static bool has_unnumbered_wire(const struct completion *work)
{
	for_each_interface (interface, &work->survey) {
		const struct wire *wire = wire_of(work, interface);

		if (interface->running && wire->outlet >= OUTLET_VIRTUAL &&
		    !wire_has_address(work, wire))
			return true;
	}
	return false;
}

static uint32_t known_speed(const struct interface *interface)
{
	int mbps = 0;

	integer_parse(sysfs_read("/sys/class/net/%s/speed", interface->name).text, 1, INT_MAX / 64,
		      &mbps);
	return (uint32_t)mbps;
}

/* Its info has the address that libfabric offers, or the one that it would. */
static bool identify(const struct completion *work, struct nic *nic,
		     const struct interface *interface)
{
	struct address offered = address_of(ofi_nic(nic)->info);
	const struct interface_address *own = ip_choose_address(
		&work->survey, interface->index, nic->name, address_ip_family(&offered), &offered);
	bool host_address = (interface->loopback || interface_is(interface, "dummy")) &&
			    best_address(work, interface) && has_unnumbered_wire(work);

	if (interface->loopback && !host_address)
		return true;
	own = interface->loopback ? best_address(work, interface) : own;
	if (!(nic->ip = malloc(sizeof(*nic->ip))))
		return false;
	*nic->ip = (struct ip_identity){
		.found = *interface,
		.wire = *wire_of(work, interface),
		.had_address = own,
		.host_address = host_address,
		.prefix_length = own ? own->prefix_length : 0,
		.known_mbps = known_speed(interface),
		.followed = true,
		.running = interface->running,
		.addressed = own && !own->tentative,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.address = own ? own->address : offered,
	};
	nic->down = !nic->ip->running || !nic->ip->addressed;
	return set_address(ofi_nic(nic)->info, &nic->ip->address);
}

static bool is_listed(const struct nic_list *list, const struct provider *provider,
		      const char *name)
{
	for (unsigned i = 0; i < list->count; i++) {
		if (list->nics[i].provider == provider && strcmp(list->nics[i].name, name) == 0)
			return true;
	}
	return false;
}

/* The provider's own setting confines it to one interface. */
static bool provider_declines(const struct provider *provider, const char *name)
{
	const char *only = getenv(strcmp(provider->name, "net") ? "FI_TCP_IFACE" : "FI_NET_IFACE");

	return only && *only && strcmp(only, name) != 0;
}

/* The provider's offers differ only in their names and addresses, so any will do as a model. */
static bool add_missing(const struct completion *work, const struct nic *model,
			const struct interface *interface)
{
	const struct interface_address *own = best_address(work, interface);
	struct address address = own ? own->address : no_address(work);
	struct nic *nic = &work->list->nics[work->list->count];

	if (!ofi_make_nic(nic, ofi_nic(model)->info))
		return false;
	work->list->count++;
	COPY_TEXT(nic->name, interface->name);

	struct fi_info *info = ofi_nic(nic)->info;

	free(info->domain_attr->name);
	info->domain_attr->name = strdup(interface->name);
	return info->domain_attr->name && set_address(info, &address);
}

/* A port of a bond or a bridge will never have an address. Its master stands for it. */
static bool may_come_up(const struct completion *work, const struct interface *interface)
{
	const struct interface *master = survey_find(&work->survey, interface->master);

	return !interface->loopback && (!master || best_address(work, interface) ||
					wire_of(work, master)->id != wire_of(work, interface)->id);
}

static bool add_all_missing(const struct completion *work, const struct provider *provider)
{
	struct nic_list *list = work->list;
	unsigned model = 0;

	while (model < list->count && list->nics[model].provider != provider)
		model++;
	if (model == list->count || !work->survey.interface_count)
		return true;

	struct nic *nics =
		reallocarray(list->nics, list->count + work->survey.interface_count, sizeof(*nics));

	if (!nics)
		return false;
	list->nics = nics;
	for_each_interface (interface, &work->survey) {
		if (may_come_up(work, interface) && !is_listed(list, provider, interface->name) &&
		    !provider_declines(provider, interface->name) &&
		    !add_missing(work, &nics[model], interface))
			return false;
	}
	return true;
}

/* An alias, such as eth0:1, is offered under its own name. */
static const struct interface *interface_of(const struct survey *survey, const struct nic *nic)
{
	size_t length = strcspn(nic->name, ":");

	for_each_interface (interface, survey) {
		if (strlen(interface->name) == length &&
		    !strncmp(interface->name, nic->name, length))
			return interface;
	}
	return NULL;
}

static bool complete(const struct completion *work)
{
	for (const struct provider *provider = providers; provider->name; provider++) {
		if (provider->kind == PROVIDER_IP && !add_all_missing(work, provider))
			return false;
	}
	for (unsigned i = 0; i < work->list->count; i++) {
		struct nic *nic = &work->list->nics[i];
		const struct interface *interface = interface_of(&work->survey, nic);

		if (nic->provider->kind != PROVIDER_IP || !interface)
			continue;
		nic->interface = interface->index;
		if (info_is_ip(ofi_nic(nic)->info) && !identify(work, nic, interface))
			return false;
	}
	return true;
}

bool interfaces_complete(struct nic_list *list, int family)
{
	struct completion work = {list, .family = family};

	if (!survey_take(&work.survey))
		return true;
	survey_add_evidence(&work.survey);
	work.wires = wires_trace(&work.survey);

	bool completed = work.wires && complete(&work);

	free(work.wires);
	survey_free(&work.survey);
	return completed;
}
