/* Opening, renewing and closing a lane's endpoints. */
#include <rdma/fi_cm.h>
#include <sys/mman.h>

#include "plugin/base/signals.h"
#include "plugin/fabric/abilities.h"
#include "plugin/fabric/descriptors.h"
#include "plugin/fabric/lane_parts.h"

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

static int open_endpoint(struct lane *lane, enum endpoint role)
{
	struct fid_ep *ep;
	struct address name;
	int guess = lane->nic->interface ? descriptors_next() : -1;
	int error = fi_endpoint(lane->domain, lane->info, &ep, NULL);

	if (error)
		return error;
	error = abilities_apply(lane->nic, ep);
	if (!error)
		error = fi_ep_bind(ep, &lane->addresses->fid, 0);
	if (!error)
		error = fi_ep_bind(ep, &lane->completions->fid, FI_TRANSMIT | FI_RECV);
	if (!error)
		error = fi_enable(ep);
	if (!error && lane->nic->interface && !name_endpoint(ep, &name))
		sockets_guard(&lane->sockets, &name, guess);
	if (!error)
		error = lane_bind_memory(lane, role, ep);
	if (error)
		fi_close(&ep->fid);
	else
		lane->endpoints[role].ep = ep;
	return error;
}

/* A read of no entries only drives the provider. */
static void drive(void *lane)
{
	fi_cq_read(((struct lane *)lane)->completions, NULL, 0);
}

static void close_endpoint(struct lane *lane, struct fid_ep *ep)
{
	struct address name;

	if (lane->nic->interface && !name_endpoint(ep, &name))
		sockets_release(&lane->sockets, &name, drive, lane);
	/* RxM crashes in the close on a receive's completion that it has yet to look at. */
	for (int i = lane->over_verbs ? CATCH_UP_POLLS : 0; i > 0; i--)
		drive(lane);
	fi_close(&ep->fid);
}

/*
 * A target that had to close before the next could open, for want of descriptors or ports, may
 * hand that one its address. Writes of the old epoch would then land, so it only holds the place.
 */
static int avoid_old_target(struct lane *lane)
{
	struct fid_ep *ep = lane->endpoints[ENDPOINT_TARGET].ep;
	struct address name;
	int error = 0;

	if (!name_endpoint(ep, &name) && name.size == lane->old_target.size &&
	    !memcmp(name.bytes, lane->old_target.bytes, name.size)) {
		lane->endpoints[ENDPOINT_TARGET].ep = NULL;
		lane_unbind_memory(lane, ENDPOINT_TARGET);
		error = open_endpoint(lane, ENDPOINT_TARGET);
		close_endpoint(lane, ep);
	}
	if (!error)
		lane->old_target.size = 0;
	return error;
}

int lane_need_endpoint(struct lane *lane, enum endpoint role)
{
	if (lane->endpoints[role].ep)
		return 0;

	/* A provider may start a thread for it. */
	sigset_t mask = signals_hold();
	int error = -FI_EBUSY;

	/* `shm` names endpoints by process id and count, and a killed process keeps its names. */
	for (int tries = 0; error == -FI_EBUSY && tries < NAMES_TRIED; tries++)
		error = open_endpoint(lane, role);
	if (!error && role == ENDPOINT_TARGET && lane->old_target.size)
		error = avoid_old_target(lane);
	signals_resume(&mask);

	lane->counters->errors += error != 0;
	return error;
}

int lane_address(struct lane *lane, enum endpoint role, struct address *address)
{
	int error = lane_need_endpoint(lane, role);

	return error ? error : name_endpoint(lane->endpoints[role].ep, address);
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
	struct fid_ep *old = lane->endpoints[role].ep;

	if (!old)
		return;
	lane->endpoints[role].ep = NULL;
	dialler_doubt(lane->dialler, role);
	lane->own_target = 0;
	lane_unbind_memory(lane, role);
	/* Opened while the old one stands, the new target cannot be given the same address. */
	if (role == ENDPOINT_TARGET && lane_need_endpoint(lane, role))
		name_endpoint(old, &lane->old_target);
	close_endpoint(lane, old);
	drain(lane);

	/* A provider may drop a closed endpoint's operations without a word. */
	list_for_each (op, &lane->endpoints[role].pending, struct lane_op, link)
		lane_finish(lane, op, false);
}

void lane_close_endpoints(struct lane *lane)
{
	for (int role = 0; role < ENDPOINT_COUNT; role++) {
		if (lane->endpoints[role].ep)
			close_endpoint(lane, lane->endpoints[role].ep);
	}
}

/* `shm` names an endpoint "fi_shm://FILE". */
void lane_unlink_files(const struct lane *lane)
{
	for (int role = 0; role < ENDPOINT_COUNT; role++) {
		struct address name = {0};

		if (lane->endpoints[role].ep && !name_endpoint(lane->endpoints[role].ep, &name) &&
		    nic_can_address(lane->nic, &name))
			shm_unlink(basename((const char *)name.bytes));
	}
}
