#include "plugin/runtime/comm.h"

#include <stdlib.h>

#include "plugin/connect/listen.h"
#include "plugin/core/dispatch.h"
#include "plugin/telemetry/slots.h"
#include "plugin/util/settings.h"
#include "plugin/util/signals.h"

#define SEAL_SOONEST NS_PER_S
#define SEAL_LATEST  (10 * NS_PER_S)

/* With thousands of sockets sealing pauses traffic for milliseconds, and is then done less often.
 */
enum { SEAL_ONE_PART_IN = 500 };

struct comm *comm_create(uint64_t id)
{
	struct comm *comm = calloc(1, sizeof(*comm));

	if (comm)
		comm->slot = slots_claim_comm(id);
	if (!comm || !comm->slot) {
		log_warn("cannot make a communicator: out of memory");
		free(comm);
		return NULL;
	}
	lock_init(&comm->lock);
	comm->id = id;
	comm->traffic_class = NCCL_TRAFFIC_CLASS_UNSET;
	return comm;
}

void comm_destroy(struct comm *comm)
{
	for (unsigned device = 0; device < DEVICES_MAX; device++) {
		if (comm->hubs[device])
			hub_close(comm->hubs[device]);
	}
	slots_release_comm(comm->slot);
	free(comm);
}

struct hub *comm_next_hub(const struct comm *comm, unsigned device)
{
	for (; device < DEVICES_MAX; device++) {
		if (comm->hubs[device])
			return comm->hubs[device];
	}
	return NULL;
}

struct hub *comm_hub(struct comm *comm, const struct device *device)
{
	if (comm->hubs[device->index])
		return comm->hubs[device->index];

	/* A provider may start threads. */
	sigset_t mask = signals_hold();
	struct hub *hub = hub_open(comm, device, comm->id, comm->traffic_class,
				   &comm->slot->counters, &dispatch);

	signals_resume(&mask);
	comm->hubs[device->index] = hub;
	return hub;
}

/* Closing one can run handlers that close or add others, so the list is read anew each time. */
static void close_conns(struct hub *hub)
{
	for (struct conn *conn; (conn = list_first(&hub->conn_list, struct conn, hub_link));) {
		if (conn->partner)
			conn_close(conn, FAILURE_NONE);
		else
			listener_close(conn);
	}
}

void comm_end(struct comm *comm)
{
	for_each_hub (hub, comm) {
		station_clock(&hub->station);
		close_conns(hub);
		hub_take_leave(hub);
	}
}

void comm_drop_half_made(struct comm *comm)
{
	comm->used_at = clock_coarse();
	for_each_hub (hub, comm) {
		list_for_each (conn, &hub->conn_list, struct conn, hub_link) {
			if (!conn->handed_out)
				conn_close(conn, FAILURE_REFUSED);
		}
		hub_flush(hub);
	}
}

bool comm_owes_delivery(const struct comm *comm)
{
	for_each_hub (hub, comm) {
		if (hub_owes_delivery(hub))
			return true;
	}
	return false;
}

bool comm_is_abandoned(struct comm *comm)
{
	int64_t now = clock_coarse();
	bool listens = false;

	/* Nobody could call while the process was stopped. */
	if (now - comm->judged_at > SUSPENDED_AFTER)
		comm->used_at = now;
	comm->judged_at = now;
	for_each_hub (hub, comm) {
		list_for_each (conn, &hub->conn_list, struct conn, hub_link) {
			if (conn->partner && conn->handed_out) {
				comm->used_at = now;
				return false;
			}
			if (!conn->partner)
				comm->used_at = MAX(comm->used_at, conn->called_at);
			listens |= !conn->partner;
		}
	}
	return !listens || now - comm->used_at > settings.connect_timeout;
}

static void for_each_lane(const struct comm *comm, void (*act)(const struct lane *lane))
{
	for_each_hub (hub, comm) {
		for_each_rail (rail, &hub->station) {
			if (rail->lane)
				act(rail->lane);
		}
	}
}

void comm_seal(struct comm *comm)
{
	int64_t now = clock_coarse();

	if (now < comm->seal_at)
		return;
	for_each_lane(comm, lane_seal);

	int64_t spent = clock_coarse() - now;

	comm->seal_at = now + MIN(MAX(spent * SEAL_ONE_PART_IN, SEAL_SOONEST), SEAL_LATEST);
}

void comm_at_exit(const struct comm *comm)
{
	for_each_lane(comm, lane_abandon);
}
