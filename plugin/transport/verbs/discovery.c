/* Makes a NIC of each InfiniBand or RoCE port. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "plugin/transport/ib_settings.h"
#include "plugin/transport/ports.h"
#include "plugin/transport/verbs/address.h"
#include "plugin/transport/verbs/gpu.h"
#include "plugin/transport/verbs/nics.h"
#include "plugin/transport/verbs/query.h"

static void close_port(struct verbs_nic *own)
{
	bool ours = own->opener == getpid();

	if (ours && own->domain)
		verbs.dealloc_pd(own->domain);
	if (ours && own->context)
		verbs.close_device(own->context);
	own->domain = NULL;
	own->context = NULL;
}

void verbs_close_nic(const struct nic *nic)
{
	close_port(verbs_nic(nic));
}

void verbs_free_nic(struct nic *nic)
{
	close_port(verbs_nic(nic));
	free(nic->back_end_data);
	free(nic->pci_path);
}

static bool never_block(int descriptor)
{
	int flags = fcntl(descriptor, F_GETFL);

	return flags >= 0 && !fcntl(descriptor, F_SETFL, flags | O_NONBLOCK);
}

/* Each port has a context of its own, and so its own queue of events. */
static bool open_context(struct verbs_nic *own, struct ibv_device *device)
{
	own->opener = getpid();
	own->context = verbs.open_device(device);
	return own->context && !verbs.query_device(own->context, &own->limits) &&
	       never_block(own->context->async_fd);
}

static bool open_port(struct verbs_nic *own, struct ibv_device *device)
{
	if (open_context(own, device)) {
		port_query(own->context, own->port, &own->state, &own->unfit);
		own->domain = verbs.alloc_pd(own->context);
	}
	if (!own->domain)
		log_info("%s cannot be opened, and is left out: %s", device->name, strerror(errno));
	return own->domain;
}

static void apply_settings(struct verbs_nic *own, bool roce)
{
	int routing = ib_settings.adaptive_routing;

	own->relaxed_ordering = ib_settings.relaxed_ordering;
	own->adaptive_routing = routing == IB_ROUTING_BY_LINK ? !roce : routing;
	own->adaptive_routing_threshold = (uint32_t)ib_settings.adaptive_routing_threshold;
	own->timeout = (uint8_t)ib_settings.timeout;
	own->retry_count = (uint8_t)ib_settings.retry_count;
	own->queue_pairs_per_path = (uint8_t)ib_settings.queue_pairs;
}

static void describe(struct nic *nic, struct verbs_nic *own)
{
	const char *device = own->context->device->name;
	struct line name = {0}, address = {0};

	*nic = (struct nic){
		.provider = provider_named(BACK_END_VERBS, "verbs"),
		.back_end_data = own,
		.port = own->port,
		.roce = own->state.address.link_layer == IBV_LINK_LAYER_ETHERNET,
		.down = !own->state.active && !own->unfit.length,
		.pci_path = pci_function_of("/sys/class/infiniband/%s/device", device),
		.speed_mbps = port_speed_mbps(device, own->port),
		.caps = {.revokes_by_peer = true,
			 .probes_by_datagram = true,
			 .addresses_change = true,
			 .virtual_addresses = true},
		.gpu = verbs_assess_gpu(own->domain),
		.unfit = own->unfit.length ? own->unfit.s : NULL,
	};
	line_add(&name, "%s:%u", device, own->port);
	COPY_TEXT(nic->name, name.s);
	/* An event follows for a port that comes up, but none for a query that has failed. */
	own->polls_until_query = nic->down;
	if (own->state.active)
		port_address_describe(&address, &own->state.address);
	COPY_TEXT(nic->address, address.s);
	apply_settings(own, nic->roce);
	pthread_mutex_init(&own->lock, NULL);
}

static struct verbs_nic *make_room(struct nic_list *list)
{
	struct nic *nics = realloc(list->nics, (list->count + 1) * sizeof(*nics));

	if (!nics)
		return NULL;
	list->nics = nics;
	return calloc(1, sizeof(struct verbs_nic));
}

/* The port that goes by its device's name alone: the first that is active, or else the first. */
static struct nic *main_port(struct nic *first, const struct nic *end)
{
	for (struct nic *nic = first; nic < end; nic++) {
		if (!nic->down)
			return nic;
	}
	return first;
}

static bool add_device(struct nic_list *list, struct ibv_device *device)
{
	unsigned before = list->count;

	for (unsigned port = 1, ports = 1; port <= ports; port++) {
		struct verbs_nic *own = make_room(list);

		if (!own)
			return false;
		own->port = (uint8_t)port;

		bool opened = open_port(own, device);

		ports = MAX(ports, own->limits.phys_port_cnt);
		if (opened) {
			describe(&list->nics[list->count], own);
			list->count++;
		} else {
			close_port(own);
			free(own);
		}
	}
	if (list->count > before)
		COPY_TEXT(main_port(list->nics + before, list->nics + list->count)->name,
			  device->name);
	return true;
}

static unsigned likeness(const struct nic *a, const struct nic *b)
{
	if (a->roce != b->roce)
		return 0;
	return verbs_nic(a)->limits.vendor_part_id == verbs_nic(b)->limits.vendor_part_id ? 2 : 1;
}

/*
 * A port that is down shows a rate that means nothing, and NCCL plans by what it is first told. The
 * best guess is the fastest of the active ports that are most like it.
 */
static void guess_speed(struct nic *down, const struct nic *first, const struct nic *end)
{
	unsigned best = 0;

	for (const struct nic *nic = first; nic < end; nic++) {
		unsigned like = nic->down ? 0 : likeness(nic, down);

		if (like > best || (like && like == best && nic->speed_mbps > down->speed_mbps)) {
			best = like;
			down->speed_mbps = nic->speed_mbps;
		}
	}
}

/*
 * Before Linux 5.12, a fork makes registered pages copy-on-write, and the NIC may be left with the
 * child's. On later kernels this call does nothing.
 */
static void prepare_for_forks(void)
{
	int error = verbs.fork_init();

	if (error)
		log_info("ibv_fork_init failed (%s), as it does once the program has registered "
			 "memory. Before Linux 5.12 a fork may then corrupt messages: set "
			 "RDMAV_FORK_SAFE=1.",
			 strerror(error));
}

static void complete(struct nic *first, struct nic *end)
{
	for (struct nic *nic = first; nic < end; nic++) {
		if (nic->down)
			guess_speed(nic, first, end);
	}
	if (!main_port(first, end)->down)
		prepare_for_forks();
}

bool verbs_add_nics(struct nic_list *list)
{
	bool wanted = !provider_is_declined("verbs") && verbs_load(), enough_memory = true;
	struct ibv_device **devices = wanted ? verbs.get_device_list(NULL) : NULL;
	unsigned before = list->count;

	if (!devices)
		return true;
	/* RoCE counts as InfiniBand's transport. EFA and iWARP do not. */
	for (struct ibv_device **device = devices; *device && enough_memory; device++) {
		if ((*device)->transport_type == IBV_TRANSPORT_IB)
			enough_memory = add_device(list, *device);
	}
	verbs.free_device_list(devices);
	if (list->count > before)
		complete(list->nics + before, list->nics + list->count);
	return enough_memory;
}
