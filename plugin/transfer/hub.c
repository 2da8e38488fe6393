#include "plugin/transfer/hub.h"

#include <stdlib.h>

#include "plugin/transfer/deadline.h"
#include "plugin/transfer/fence.h"
#include "plugin/transfer/flush.h"
#include "plugin/transfer/receive.h"
#include "plugin/transfer/stripe.h"
#include "plugin/util/inlining.h"

#define DEADLINE_INTERVAL (50 * NS_PER_MS)

struct hub *hub_open(struct comm *owner, const struct device *device, uint64_t comm,
		     int traffic_class, struct comm_counters *counters,
		     const struct station_handlers *handlers)
{
	struct hub *hub = calloc(1, sizeof(*hub));

	if (!hub)
		log_warn("cannot open device %s: out of memory", device->name);
	if (!hub || !station_open(&hub->station, device, comm, traffic_class, handlers)) {
		free(hub);
		return NULL;
	}
	hub->owner = owner;
	hub->deadlines_at = hub->station.now;
	hub->counters = counters;
	hub->gpu = device_gpu_abilities(device);
	list_init(&hub->hungry);
	list_init(&hub->refused);
	list_init(&hub->flushing);
	list_init(&hub->conn_list);
	list_init(&hub->partners);
	pool_init(&hub->conns, sizeof(struct conn), CONNS_MAX);
	pool_init(&hub->requests, sizeof(struct request), UINT32_MAX);
	pool_init(&hub->offers, sizeof(struct offer), UINT32_MAX);
	pool_init(&hub->stripes, sizeof(struct stripe), UINT32_MAX);
	pool_init(&hub->slots, sizeof(struct slot), TICKETS_MAX);
	pool_init(&hub->held, sizeof(struct held), UINT32_MAX);
	pool_init(&hub->readbacks, sizeof(struct readback), UINT32_MAX);
	return hub;
}

void hub_close(struct hub *hub)
{
	station_close(&hub->station);
	list_for_each (partner, &hub->partners, struct partner, link)
		free(partner);
	pool_destroy(&hub->conns);
	pool_destroy(&hub->requests);
	pool_destroy(&hub->offers);
	pool_destroy(&hub->stripes);
	pool_destroy(&hub->slots);
	pool_destroy(&hub->held);
	pool_destroy(&hub->readbacks);
	free(hub);
}

struct partner *partner_of(struct peer *peer)
{
	if (peer->partner)
		return peer->partner;

	struct partner *partner =
		calloc(1, sizeof(*partner) + peer->path_count * sizeof(struct outlet));

	if (!partner)
		return NULL;
	partner->hub = hub_of(peer->station);
	partner->peer = peer;
	list_init(&partner->sends);
	list_init(&partner->ready);
	list_init(&partner->flight);
	list_init(&partner->hungry);
	list_init(&partner->refused);
	list_init(&partner->conns);
	list_init(&partner->handshakes);
	list_append(&partner->hub->partners, &partner->link);
	return peer->partner = partner;
}

void hub_post(struct hub *hub)
{
	if (!list_empty(&hub->refused))
		stripes_retry(hub);
	do {
		station_settle(&hub->station);
		list_for_each (partner, &hub->hungry, struct partner, hungry)
			stripes_post(partner);
		if (!list_empty(&hub->flushing))
			flushes_progress(hub);
	} while (hub->station.renewals_due);
}

void hub_flush(struct hub *hub)
{
	hub_post(hub);
	station_transmit(&hub->station);
}

ON_POLL_PATH unsigned hub_poll(struct hub *hub, bool all_rails)
{
	/* What the caller has queued must not wait for a read, which can be a system call. */
	if (!list_empty(&hub->station.sending))
		station_transmit(&hub->station);

	unsigned handled = station_poll(&hub->station, all_rails);

	if (hub->station.now >= hub->deadlines_at) {
		if (hub->station.now - hub->deadlines_at > SUSPENDED_AFTER)
			hub->resumed_at = hub->station.now;
		hub->deadlines_at = hub->station.now + DEADLINE_INTERVAL;
		list_for_each (partner, &hub->partners, struct partner, link)
			deadlines_check(partner);
		fence_forget_old_targets(hub);
		fence_reopen_missing(hub);
	}
	if (hub->station.renewals_due || !list_empty(&hub->hungry) || !list_empty(&hub->refused) ||
	    !list_empty(&hub->flushing))
		hub_post(hub);
	if (hub->targets_untold)
		fence_announce_epochs(hub);
	return handled;
}

bool hub_owes_delivery(const struct hub *hub)
{
	list_for_each (peer, &hub->station.awake, struct peer, awake) {
		if (peer->stream.precious && !peer->fate)
			return true;
	}
	return false;
}

void hub_take_leave(struct hub *hub)
{
	/* A write to a peer that has left resets the socket, and its farewell would go unread. */
	hub_poll(hub, true);
	list_for_each (peer, &hub->station.awake, struct peer, awake) {
		stream_add(peer, RECORD_FAREWELL, 0, sizeof(struct record));
		stream_hurry(peer);
	}
	streams_release_acks(&hub->station);
	hub_flush(hub);
}
