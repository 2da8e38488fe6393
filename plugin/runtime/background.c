#include "plugin/runtime/background.h"

#include <unistd.h>

#include "plugin/runtime/snapshot.h"
#include "plugin/telemetry/state.h"
#include "plugin/util/settings.h"

/*
 * The timer's pace: while it has work, while it only watches a caller that polls, and while there
 * is only probing. Each tick takes some 10 us from a caller on the same core.
 */
#define TICK_BUSY  (1 * NS_PER_MS)
#define TICK_WATCH (4 * NS_PER_MS)
#define TICK_IDLE  (10 * NS_PER_MS)
#define BUSY_FOR   (50 * NS_PER_MS)

#define STIRRED_FOR   (3 * NS_PER_S)
#define HEARTBEAT     (STATE_HEARTBEAT_MS * NS_PER_MS)
#define LOCK_PATIENCE (100 * NS_PER_MS)
#define EXIT_PATIENCE (500 * NS_PER_MS)

static struct roster {
	struct lock lock; /* the process's lock */
	struct list comms;
	int64_t busy_until;
	int64_t watch_until;
	int64_t survey_at;
} roster = {
	.lock = LOCK_INITIALIZER,
	.comms = {&roster.comms, &roster.comms},
};

static void survey_comm(struct comm *comm, bool stirred)
{
	struct survey_place place = {0};

	for (bool more = true; more && lock_take_within(&comm->lock, LOCK_PATIENCE);) {
		more = survey_add(comm, &place);
		if (!more && stirred)
			comm_seal(comm);
		lock_release(&comm->lock);
	}
}

static void take_survey(void)
{
	/* Routine probes open no sockets. */
	bool stirred = clock_coarse() < MAX(roster.busy_until, roster.watch_until) + STIRRED_FOR;

	survey_begin();
	list_for_each (comm, &roster.comms, struct comm, link)
		survey_comm(comm, stirred);
	survey_publish();
	state->header.heartbeat = clock_wall();
	roster.survey_at = clock_precise() + HEARTBEAT;
}

void roster_add(struct comm *comm)
{
	lock_take(&roster.lock);
	list_append(&roster.comms, &comm->link);
	state->header.heartbeat = clock_wall();
	__atomic_store_n(&state->header.live_comms, state->header.live_comms + 1, __ATOMIC_RELEASE);
	lock_release(&roster.lock);
}

static void remove_comm(struct comm *comm)
{
	list_remove(&comm->link);
	comm_destroy(comm);
	if (!--state->header.live_comms)
		take_survey();
}

/* Returns whether it can be freed. Needs both locks. */
static bool wind_down(struct comm *comm)
{
	if (!comm->linger_until) {
		comm_end(comm);
		comm->linger_until = clock_precise() + settings.peer_timeout;
	}
	return !comm_owes_delivery(comm) || clock_precise() > comm->linger_until;
}

void roster_end(struct comm *comm)
{
	lock_take(&roster.lock);
	lock_take(&comm->lock);

	bool done = wind_down(comm);

	lock_release(&comm->lock);
	if (done)
		remove_comm(comm);
	lock_release(&roster.lock);
}

void roster_orphan(struct comm *comm)
{
	lock_take(&roster.lock);
	comm->orphaned = true;
	/* An abort during set-up makes no close call, and what it leaves would seem stuck for ever.
	 */
	lock_take(&comm->lock);
	if (!comm->frozen)
		comm_drop_half_made(comm);
	lock_release(&comm->lock);
	lock_release(&roster.lock);
}

bool roster_empty(void)
{
	lock_take(&roster.lock);

	bool empty = list_empty(&roster.comms);

	lock_release(&roster.lock);
	return empty;
}

/* Returns a bit for each device that the caller has not polled since the last tick. */
static uint64_t unattended_hubs(struct comm *comm)
{
	uint64_t unattended = 0;

	for_each_hub (hub, comm) {
		if (atomic_exchange_explicit(&hub->attended, false, memory_order_relaxed))
			roster.watch_until = clock_coarse() + BUSY_FOR;
		else
			unattended |= UINT64_C(1) << hub->station.device->index;
	}
	return unattended;
}

/* Returns whether there was work, and so may be more at once. */
static bool stand_in(struct comm *comm, uint64_t devices)
{
	bool worked = false;

	for_each_hub (hub, comm) {
		if (!(devices >> hub->station.device->index & 1))
			continue;
		worked |= hub_progress(hub, true) > 0;
		if (hub->station.lively)
			roster.busy_until = hub->station.now + BUSY_FOR;
		hub->station.lively = false;
	}
	return worked;
}

static bool tend(struct comm *comm)
{
	uint64_t devices = unattended_hubs(comm);

	if ((!devices && !comm->orphaned) || !lock_take_within(&comm->lock, TICK_BUSY))
		return false;

	bool worked = stand_in(comm, devices);
	bool ending = comm->linger_until || (comm->orphaned && comm_is_abandoned(comm));
	bool done = ending && wind_down(comm);

	lock_release(&comm->lock);
	if (done)
		remove_comm(comm);
	return worked;
}

int64_t roster_tick(void)
{
	bool worked = false;

	lock_take(&roster.lock);
	list_for_each (comm, &roster.comms, struct comm, link)
		worked |= tend(comm);

	bool empty = list_empty(&roster.comms);
	int64_t now = clock_precise();
	int64_t pause = now < roster.busy_until	   ? TICK_BUSY
			: now < roster.watch_until ? TICK_WATCH
						   : TICK_IDLE;

	if (!empty && now >= roster.survey_at)
		take_survey();
	lock_release(&roster.lock);
	return empty ? NEVER : worked ? 0 : pause;
}

static void freeze(struct comm *comm, int64_t deadline)
{
	comm->frozen = true;
	if (!lock_take_within(&comm->lock, EXIT_PATIENCE))
		return;
	for_each_hub (hub, comm) {
		streams_release_acks(&hub->station);
		hub_flush(hub);
	}
	while (comm_owes_delivery(comm) && clock_precise() < deadline) {
		if (!stand_in(comm, UINT64_MAX))
			usleep(200);
	}
	comm_at_exit(comm);
	lock_release(&comm->lock);
	/* Nobody can still be using one that has ended. */
	if (comm->linger_until)
		remove_comm(comm);
}

void roster_freeze(void)
{
	int64_t deadline = clock_precise() + EXIT_PATIENCE;

	lock_take(&roster.lock);
	list_for_each (comm, &roster.comms, struct comm, link)
		freeze(comm, deadline);
	lock_release(&roster.lock);
}

void roster_disown(void)
{
	list_for_each (comm, &roster.comms, struct comm, link) {
		lock_init(&comm->lock);
		comm->frozen = true;
	}
	lock_init(&roster.lock);
	list_init(&roster.comms);
}
