#include "plugin/runtime/background.h"

#include <unistd.h>

#include "plugin/health/link.h"
#include "plugin/protocol/protocol.h"
#include "plugin/runtime/progress.h"
#include "plugin/runtime/registry.h"
#include "plugin/runtime/snapshot.h"
#include "plugin/telemetry/collectives.h"
#include "plugin/telemetry/state.h"
#include "plugin/util/settings.h"

/*
 * The timer's pace: while it has work, while it only watches a caller that polls, while there is
 * only probing, and once that has been so for a second. Each tick takes some 10 us from a caller on
 * the same core.
 */
#define TICK_BUSY  (1 * NS_PER_MS)
#define TICK_WATCH (4 * NS_PER_MS)
#define TICK_IDLE  (10 * NS_PER_MS)
#define TICK_REST  (STATE_PULSE_MS * NS_PER_MS)
#define REST_AFTER NS_PER_S
#define BUSY_FOR   (50 * NS_PER_MS)

#define STIRRED_FOR   (3 * NS_PER_S)
#define HEARTBEAT     (STATE_HEARTBEAT_MS * NS_PER_MS)
#define LOCK_PATIENCE (100 * NS_PER_MS)
#define EXIT_PATIENCE (500 * NS_PER_MS)

/* With thousands of sockets, going through them pauses traffic, and is then done less often. */
#define DESCRIPTORS_SOONEST NS_PER_S
#define DESCRIPTORS_LATEST  (10 * NS_PER_S)
enum { DESCRIPTORS_ONE_PART_IN = 500 };
#define WHOLE_SNAPSHOT_KEPT (5 * NS_PER_S)

/* Under the registry's lock. */
static int64_t busy_until, watch_until, snapshot_at, whole_snapshot_at;

static void tend_descriptors(struct worker *worker)
{
	int64_t now = clock_coarse();

	if (!worker->transport->tend_descriptors)
		return;
	/* Routine probes open no sockets. */
	if (now < worker->descriptors_at || now > MAX(busy_until, watch_until) + STIRRED_FOR)
		return;
	for_each_rail (rail, worker) {
		if (rail->iface)
			worker->transport->tend_descriptors(rail->iface);
	}

	int64_t pause = (clock_coarse() - now) * DESCRIPTORS_ONE_PART_IN;

	worker->descriptors_at = now + MIN(MAX(pause, DESCRIPTORS_SOONEST), DESCRIPTORS_LATEST);
}

/* Returns false if its lock could not be had. */
static bool add_to_snapshot(struct worker *worker)
{
	uint32_t next_conn = 0;
	bool more = true;

	while (more && lock_take_within(&worker->lock, LOCK_PATIENCE)) {
		more = snapshot_add(worker, &next_conn);
		if (!more)
			tend_descriptors(worker);
		lock_release(&worker->lock);
	}
	return !more;
}

/* Without a worker it would show that one as healthy, so for a while the last whole one stays. */
static void take_snapshot(void)
{
	bool whole = true;

	snapshot_begin();
	list_for_each (worker, &registry.workers, struct worker, link)
		whole &= add_to_snapshot(worker);
	if (whole)
		whole_snapshot_at = clock_precise();
	if (whole || list_empty(&registry.comms) ||
	    clock_precise() - whole_snapshot_at > WHOLE_SNAPSHOT_KEPT)
		snapshot_publish();
	state->header.heartbeat = clock_wall();
	snapshot_at = clock_precise() + HEARTBEAT;
}

/* The last snapshot stays in the file, and must not show waits that have ended. */
static void end_comm(struct comm *comm)
{
	registry_end_comm(comm);
	if (list_empty(&registry.comms))
		take_snapshot();
}

void background_end_comm(struct comm *comm)
{
	lock_take(&registry.lock);
	end_comm(comm);
	lock_release(&registry.lock);
}

void background_survey(void)
{
	lock_take(&registry.lock);
	take_snapshot();
	lock_release(&registry.lock);
}

/* An abort during set-up makes no close call, and what it leaves would seem stuck for ever. */
static void drop_half_made(struct binding *binding)
{
	lock_take(&binding->worker->lock);
	list_for_each (conn, &binding->conns, struct conn, binding_link) {
		if (!conn->handed_out)
			conn_close(conn, FAILURE_REFUSED);
	}
	worker_flush(binding->worker);
	lock_release(&binding->worker->lock);
}

void background_adopt(struct comm *comm)
{
	lock_take(&registry.lock);
	comm->orphaned = true;
	comm->used_at = clock_coarse();
	for_each_binding (binding, comm) {
		if (!comm->frozen)
			drop_half_made(binding);
	}
	lock_release(&registry.lock);
}

/* When the caller last used it: NEVER while it holds a connection, and 0 if it holds nothing. */
static int64_t last_use(struct binding *binding)
{
	int64_t used_at = 0;

	if (!lock_take_within(&binding->worker->lock, TICK_BUSY))
		return NEVER;
	list_for_each (conn, &binding->conns, struct conn, binding_link) {
		if (conn->handed_out &&
		    (used_at = MAX(used_at, conn->peer ? NEVER : conn->called_at)) == NEVER)
			break;
	}
	lock_release(&binding->worker->lock);
	return used_at;
}

/* An abort leaves listeners open, so those count only for as long as a connect would wait. */
static bool is_abandoned(struct comm *comm)
{
	int64_t now = clock_coarse(), used_at = 0;

	for_each_binding (binding, comm) {
		int64_t last = last_use(binding);

		used_at = MAX(used_at, last);
	}
	/* Nobody could call while the process was stopped. */
	if (used_at == NEVER || now - comm->judged_at > SUSPENDED_AFTER)
		comm->used_at = now;
	comm->judged_at = now;
	return !used_at || now - MAX(used_at, comm->used_at) > settings.connect_timeout;
}

/* Returns whether there was work, and so may be more at once. */
static bool stand_in(struct worker *worker)
{
	bool worked = worker_progress(worker, true) > 0;

	if (worker->lively)
		busy_until = worker->now + BUSY_FOR;
	worker->lively = false;
	return worked;
}

static bool progress_if_unattended(struct worker *worker)
{
	if (atomic_exchange_explicit(&worker->attended, false, memory_order_relaxed)) {
		watch_until = clock_coarse() + BUSY_FOR;
		return false;
	}
	if (!lock_take_within(&worker->lock, TICK_BUSY))
		return false;

	bool worked = stand_in(worker);

	lock_release(&worker->lock);
	registry_reap(worker);
	return worked;
}

void background_watch_links(void)
{
	lock_take(&registry.lock);
	links_watch();
	lock_release(&registry.lock);
}

static int64_t tick_length(int64_t now)
{
	if (now < busy_until)
		return TICK_BUSY;
	if (now < watch_until)
		return TICK_WATCH;
	return now < MAX(busy_until, watch_until) + REST_AFTER ? TICK_IDLE : TICK_REST;
}

int64_t background_tick(struct nic_list *nics)
{
	bool worked = false;

	lock_take(&registry.lock);
	links_poll(nics);
	list_for_each (worker, &registry.workers, struct worker, link)
		worked |= progress_if_unattended(worker);
	list_for_each (comm, &registry.comms, struct comm, link) {
		if (comm->orphaned && is_abandoned(comm))
			end_comm(comm);
	}

	bool empty = list_empty(&registry.comms) && list_empty(&registry.workers);
	bool needed = !empty || collectives_open_count();
	int64_t now = clock_precise();

	/* The thread sleeps on where it was the one to close the last worker, and holds nothing. */
	if (empty)
		links_unwatch();
	state_beat(needed);
	if (needed && now >= snapshot_at)
		take_snapshot();
	lock_release(&registry.lock);
	return !needed ? NEVER : worked ? 0 : tick_length(now);
}

/* Workers of one process may be each other's peers, so all of them must go on being polled. */
static bool deliver_acks(void)
{
	bool owes = false;

	list_for_each (worker, &registry.workers, struct worker, link) {
		if (!lock_take_within(&worker->lock, LOCK_PATIENCE))
			continue;
		worker->frozen = true;
		channels_release_acks(worker);
		stand_in(worker);
		owes |= worker_owes_acks(worker);
		lock_release(&worker->lock);
	}
	return owes;
}

static void abandon(struct worker *worker)
{
	worker->frozen = true;
	if (!lock_take_within(&worker->lock, LOCK_PATIENCE))
		return;
	for_each_rail (rail, worker) {
		if (rail->iface)
			worker->transport->abandon(rail->iface);
	}
	/* Nobody can still be using one that has ended. */
	worker->linger_until = MIN(worker->linger_until, 1);
	lock_release(&worker->lock);
	registry_reap(worker);
}

void background_freeze(void)
{
	int64_t deadline = clock_precise() + EXIT_PATIENCE;

	lock_take(&registry.lock);
	list_for_each (comm, &registry.comms, struct comm, link)
		comm->frozen = true;
	while (deliver_acks() && clock_precise() < deadline)
		usleep(200);
	list_for_each (worker, &registry.workers, struct worker, link)
		abandon(worker);
	lock_release(&registry.lock);
}
