#include "plugin/runtime/progress.h"

#include "plugin/connect/connect.h"
#include "plugin/health/health.h"
#include "plugin/protocol/nic_query.h"
#include "plugin/util/inlining.h"

#define KEEPALIVE_INTERVAL (2 * NS_PER_MS)
#define DEADLINE_INTERVAL  (50 * NS_PER_MS)
/* A peer that has said farewell is remembered until none of its messages can be on their way. */
#define DEPARTED_KEPT (120 * NS_PER_S)

/* An idle read costs a system call on TCP, so of the cold rails one is read every so many polls. */
enum { POLLS_PER_COLD_RAIL = 8 };

static void follow_change(struct peer *peer)
{
	list_remove(&peer->changed);
	carriers_choose(peer);
	channel_choose_path(peer);
	for_each_path (path, peer) {
		if (path->revoke_due)
			writes_abandon(path);
		path->revoke_due = false;
	}
	handshakes_advance(peer);
	writes_want_post(peer);
}

static bool has_marks(const struct worker *worker)
{
	return worker->renewals_due || !list_empty(&worker->failed) ||
	       !list_empty(&worker->changed);
}

OFF_DATA_PATH static void post_marked(struct worker *worker)
{
	if (!list_empty(&worker->refused))
		writes_retry(worker);
	if (worker->draining)
		writers_check_drained(worker);
	do {
		while (has_marks(worker)) {
			conns_cancel_failed(worker);
			list_for_each (peer, &worker->changed, struct peer, changed)
				follow_change(peer);
			writers_check_drained(worker);
			revoke_settle(worker);
		}
		list_for_each (peer, &worker->writing, struct peer, writing)
			writes_post(peer);
		if (!list_empty(&worker->flushing))
			flushes_progress(worker);
	} while (has_marks(worker));
}

ON_POLL_PATH void worker_post(struct worker *worker)
{
	assert_locked(worker);
	if (has_marks(worker) || worker->draining || !list_empty(&worker->writing) ||
	    !list_empty(&worker->refused) || !list_empty(&worker->flushing))
		post_marked(worker);
}

static ON_POLL_PATH void transmit_packets(struct worker *worker)
{
	assert(worker->transmit_at != NEVER || list_empty(&worker->sending));
	if (worker->now >= worker->transmit_at)
		channels_transmit(worker);
}

static ON_POLL_PATH void transmit_probes(struct worker *worker)
{
	if (!list_empty(&worker->probing) || worker->rejects_due)
		keepalive_transmit(worker);
}

ON_POLL_PATH void worker_transmit(struct worker *worker)
{
	transmit_packets(worker);
	transmit_probes(worker);
}

/* The peers' kernels may know nothing of it, with a switch in between. */
static void follow_link_loss(struct rail *rail)
{
	rail->link_losses = rail->spec->nic->link_losses;
	list_for_each (peer, &rail->worker->awake, struct peer, awake) {
		monitor_link_lost(peer, rail->index, true);
		if (peer_has_conns(peer) && rail->worker->rail_count > 1)
			channel_tell(peer, CONTROL_LINK_DOWN, 0, rail->index);
	}
}

/* One that is only idle keeps its connections in the transport, for the next communicator. */
static void tidy_peer(struct peer *peer)
{
	if (peer_is_awake(peer) || (!peer->fate && !channel_busy(&peer->channel)))
		return;
	revoke_release(peer);
	if (peer->fate == FAILURE_PEER_CLOSED && !peer_is_awake(peer) &&
	    peer->worker->now - peer->wanted_until > DEPARTED_KEPT)
		peer_free(peer);
}

static void follow_nic(struct rail *rail)
{
	const struct nic *nic = rail->spec->nic;

	if (rail->iface)
		rail->worker->transport->poll_events(rail->iface);
	else if (rail_open_if_due(rail, &dispatch))
		addresses_tell_rail(rail);
	if (rail->link_losses != nic->link_losses)
		follow_link_loss(rail);
	if (rail->iface && rail->address_changes != nic->address_changes) {
		rail->address_changes = nic->address_changes;
		addresses_follow_nic(rail);
	}
}

/* Stripes may be waiting, at either end, for a rail that can reach their memory. */
static void follow_access(struct rail *rail)
{
	if (!regions_review(rail))
		return;
	list_for_each (peer, &rail->worker->awake, struct peer, awake) {
		revoke_tell_keys(peer, rail);
		writes_want_post(peer);
	}
}

static void check_deadlines(struct worker *worker)
{
	worker->deadlines_at = worker->now + DEADLINE_INTERVAL;
	list_for_each (peer, &worker->peers, struct peer, link) {
		if (peer_has_conns(peer))
			deadlines_check(peer);
		else
			tidy_peer(peer);
	}
	revoke_tidy_targets(worker);
	for_each_rail (rail, worker)
		follow_access(rail);
	if (worker->evidence_due)
		nic_queries_tend(worker);
}

OFF_DATA_PATH static void keep_alive(struct worker *worker)
{
	worker->keepalive_at = worker->now + KEEPALIVE_INTERVAL;
	worker_note_keepalive(worker);
	channels_release_acks(worker);
	for_each_rail (rail, worker) {
		if (worker->now >= rail->hot_until)
			worker->hot_rails &= ~(1U << rail->index);
		follow_nic(rail);
	}
	keepalive_run(worker);
	if (worker->pauses)
		pauses_expire(worker);
	if (worker->now >= worker->deadlines_at)
		check_deadlines(worker);
}

/* Returns a bit for one of the device's own rails, and for each standby that is warm. */
OFF_DATA_PATH static uint32_t choose_cold_rails(const struct worker *worker)
{
	uint32_t own = worker->device->rail_count;
	uint32_t chosen = 1U << worker->polls / POLLS_PER_COLD_RAIL % own;

	for (const struct rail *rail = worker->rails + own;
	     rail < worker->rails + worker->rail_count; rail++)
		chosen |= (uint32_t)(worker->now < rail->warm_until) << rail->index;
	return chosen;
}

/* Returns a bit for each rail that is to be read now, even if it is cold. */
static ON_POLL_PATH uint32_t cold_rails_turn(struct worker *worker)
{
	if (worker->polls++ % POLLS_PER_COLD_RAIL)
		return worker->device->rail_count == 1;
	return choose_cold_rails(worker);
}

ON_POLL_PATH unsigned worker_poll(struct worker *worker, bool all_rails)
{
	/* What the caller has queued must not wait for a read, which can be a system call. */
	transmit_packets(worker);

	/* A delay is much shorter than the coarse clock's tick. */
	int64_t now =
		worker->transmit_at == NEVER ? worker_clock(worker) : worker_clock_precise(worker);
	bool keeps_alive = now >= worker->keepalive_at;
	/* No path may be judged before its rail has been read. */
	uint32_t chosen = all_rails || keeps_alive ? (1U << worker->rail_count) - 1
						   : worker->hot_rails | cold_rails_turn(worker);
	unsigned handled = 0;

	if (keeps_alive && now - worker->deadlines_at > SUSPENDED_AFTER)
		worker->resumed_at = now;
	for (; chosen; chosen &= chosen - 1) {
		struct iface *iface = worker->rails[__builtin_ctz(chosen)].iface;

		if (iface)
			handled += worker->transport->poll(iface);
	}
	if (keeps_alive)
		keep_alive(worker);
	worker_post(worker);
	if (worker->epochs_untold)
		revoke_announce_epochs(worker);
	return handled;
}

ON_POLL_PATH enum nccl_result request_test(struct request *request, int *done, int *sizes)
{
	struct conn *conn = request->conn;

	if (request->parts) {
		worker_note_caller(conn->worker);
		worker_poll(conn->worker, false);
		/*
		 * A caller that has more pending will poll again at once, and post a receive first.
		 * The ack of what has just arrived can then share a packet with that one's CTS.
		 */
		if (request->parts || !conn->unfinished)
			transmit_packets(conn->worker);
		transmit_probes(conn->worker);
	}
	conn->called_at = conn_now(conn);
	*done = !request->parts;
	if (!*done)
		return conn_error(conn);
	for (unsigned i = 0; sizes && i < request->count; i++)
		sizes[i] = (int)request->sizes[i];
	request_free(request);
	return NCCL_OK;
}

void worker_take_leave(struct worker *worker)
{
	/* A write to a peer that has left resets the socket, and its farewell would go unread. */
	worker_poll(worker, true);
	list_for_each (peer, &worker->peers, struct peer, link) {
		if (!peer_is_awake(peer) &&
		    (peer->fate || !peer->channel.path || channel_busy(&peer->channel)))
			continue;
		peer_wake(peer);
		channel_tell(peer, CONTROL_FAREWELL, 0, 0);
		channel_hurry(peer);
	}
	channels_release_acks(worker);
	worker_flush(worker);
}

bool worker_owes_acks(const struct worker *worker)
{
	list_for_each (peer, &worker->awake, struct peer, awake) {
		if (peer->channel.holds_acks && !peer->fate)
			return true;
	}
	return false;
}
