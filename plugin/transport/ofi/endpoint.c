/* Opening, renewing and closing a lane's endpoints. */
#include <rdma/fi_cm.h>
#include <sys/mman.h>

#include "plugin/transport/ofi/descriptors.h"
#include "plugin/transport/ofi/efa.h"
#include "plugin/transport/ofi/lane_parts.h"
#include "plugin/util/signals.h"

enum { NAMES_TRIED = 64, CATCH_UP_POLLS = 8, DRAIN_POLLS_MAX = 10000 };

static int name_endpoint(struct fid_ep *ep, struct address *address)
{
	struct address name = {0};
	size_t size = sizeof(name.bytes);
	int error = fi_getname(&ep->fid, name.bytes, &size);

	if (error)
		return error;
	name.size = (uint8_t)size;
	*address = name;
	return 0;
}

static int enable(struct lane *lane, struct endpoint_parts *endpoint)
{
	struct fid_ep *ep = endpoint->ep;
	int error = nic_is_efa(lane->nic) ? efa_set_options(lane->nic, ep) : 0;

	if (!error)
		error = vector_bind(lane, endpoint);
	if (!error)
		error = fi_ep_bind(ep, &lane->completions->fid, FI_TRANSMIT | FI_RECV);
	if (!error && lane->events)
		error = fi_ep_bind(ep, &lane->events->fid, 0);
	return error ? error : fi_enable(ep);
}

static void free_endpoint(struct endpoint_parts endpoint)
{
	fi_close(&endpoint.ep->fid);
	vector_close(endpoint.own_vector);
}

static int open_endpoint(struct lane *lane, enum endpoint role)
{
	struct endpoint_parts opened = {0};
	struct address name;
	int guess = lane->nic->interface ? descriptors_next() : -1;
	int error = fi_endpoint(lane->domain, lane->info, &opened.ep, NULL);

	if (error)
		return error;
	error = enable(lane, &opened);
	if (!error && lane->nic->interface && !name_endpoint(opened.ep, &name))
		sockets_guard(&lane->sockets, &name, guess);
	if (!error)
		error = lane_bind_memory(lane, role, opened.ep);
	if (error)
		free_endpoint(opened);
	else
		lane->endpoints[role].parts = opened;
	return error;
}

/* A read of no entries only drives the provider. */
static void drive(void *lane)
{
	fi_cq_read(((struct lane *)lane)->completions, NULL, 0);
}

static void close_endpoint(struct lane *lane, struct endpoint_parts endpoint)
{
	struct address name;

	if (lane->nic->interface && !name_endpoint(endpoint.ep, &name))
		sockets_release(&lane->sockets, &name, drive, lane);
	/* RxM crashes in the close on a receive's completion that it has yet to look at. */
	for (int i = lane->nic->quirks.over_verbs ? CATCH_UP_POLLS : 0; i > 0; i--)
		drive(lane);
	free_endpoint(endpoint);
}

static bool has_retired_address(const struct lane *lane, struct fid_ep *ep)
{
	struct address name;

	return (lane->retired.count || lane->nic->quirks.domains_share_keys) &&
	       !name_endpoint(ep, &name) && retired_holds(&lane->retired, &name);
}

/* An endpoint that is given a retired address only holds the place while the next is opened. */
static int open_elsewhere(struct lane *lane, enum endpoint role)
{
	struct endpoint_parts *opened = &lane->endpoints[role].parts, holders[RETIRED_MAX + 1];
	unsigned held = 0;
	int error;

	while (!(error = open_endpoint(lane, role)) && has_retired_address(lane, opened->ep)) {
		lane_unbind_memory(lane, role);
		holders[held++] = *opened;
		*opened = (struct endpoint_parts){0};
		if (held == COUNT_OF(holders)) {
			error = -FI_EADDRINUSE;
			break;
		}
	}
	while (held)
		close_endpoint(lane, holders[--held]);
	return error;
}

void lane_forget_targets(struct lane *lane)
{
	retired_clear(&lane->retired);
}

int lane_need_endpoint(struct lane *lane, enum endpoint role)
{
	if (lane->endpoints[role].parts.ep)
		return 0;

	/* A provider may start a thread for it. */
	sigset_t mask = signals_hold();
	int error = -FI_EBUSY;

	/* `shm` names endpoints by process id and count, and a killed process keeps its names. */
	for (int tries = 0; error == -FI_EBUSY && tries < NAMES_TRIED; tries++)
		error = open_elsewhere(lane, role);
	signals_resume(&mask);

	if (error)
		lane_report(lane, "endpoint", error,
			    error == -FI_ENOMEM && nic_is_efa(lane->nic) ? EFA_QUEUE_PAIR_LIMIT
									 : NULL);
	return error;
}

int lane_address(struct lane *lane, enum endpoint role, struct address *address)
{
	int error = lane_need_endpoint(lane, role);

	return error ? error : name_endpoint(lane->endpoints[role].parts.ep, address);
}

/* The queue is shared with endpoints that stay busy, hence the bound: far beyond what it holds. */
static void drain(struct lane *lane)
{
	lane->renewing = true;
	for (int polls = 0; polls < DRAIN_POLLS_MAX && lane_poll(lane); polls++)
		continue;
	lane->renewing = false;
}

void lane_renew(struct lane *lane, enum endpoint role)
{
	struct endpoint_parts old = lane->endpoints[role].parts;

	if (!old.ep)
		return;
	lane->endpoints[role].parts = (struct endpoint_parts){0};
	dialler_doubt(lane->dialler, role);
	lane->own_target = 0;
	lane_unbind_memory(lane, role);
	/* Opened while the old one stands, the new target cannot be given the same address. */
	if (role == ENDPOINT_TARGET) {
		struct address name;

		if (!name_endpoint(old.ep, &name))
			retired_add(&lane->retired, &name);
		lane_need_endpoint(lane, role);
	}
	close_endpoint(lane, old);
	drain(lane);

	/* A provider may drop a closed endpoint's operations without a word. */
	list_for_each (op, &lane->endpoints[role].pending, struct lane_op, link)
		lane_finish(lane, op, false);
	/* Before another communicator takes its place on the NIC. */
	if (role == ENDPOINT_WRITER && lane->nic->quirks.endpoints_are_scarce)
		lane_need_endpoint(lane, role);
}

void lane_close_endpoints(struct lane *lane)
{
	for (int role = 0; role < ENDPOINT_COUNT; role++) {
		if (lane->endpoints[role].parts.ep)
			close_endpoint(lane, lane->endpoints[role].parts);
	}
}

/* `shm` names an endpoint "fi_shm://FILE". */
void lane_unlink_files(const struct lane *lane)
{
	for (int role = 0; role < ENDPOINT_COUNT; role++) {
		struct fid_ep *ep = lane->endpoints[role].parts.ep;
		struct address name = {0};

		if (ep && !name_endpoint(ep, &name) && nic_can_address(lane->nic, &name))
			shm_unlink(basename((const char *)name.bytes));
	}
}
