#include "plugin/health/health.h"
#include "plugin/util/settings.h"

#define CHECK_INTERVAL (100 * NS_PER_MS)
#define CHECK_RELAXED  NS_PER_S
#define SCAN_INTERVAL  (100 * NS_PER_MS)
#define SCAN_SPACING   (50 * NS_PER_US)
/* A probe or backup endpoint that has sent nothing for this long is closed. */
#define ENDPOINT_KEPT (5 * NS_PER_S)

/* Resets, and silence, may be the network's doing. Only its own host can say that a peer is gone.
 */
static bool is_gone(const struct peer *peer)
{
	for_each_path (path, peer) {
		if (path_in_use(path) && !health_address_is_gone(&path->health))
			return false;
	}
	return !peer->pathless_since;
}

static bool is_needed(const struct peer *peer)
{
	/* A firewall that rejects connections looks like a death too, and may stop doing so. */
	if (peer->fate)
		return peer->fate == FAILURE_PEER_LOST && peer_has_conns(peer);
	if (peer_has_conns(peer) || peer->worker->now < peer->wanted_until)
		return true;
	return channel_busy(&peer->channel) && peer_channel_stall(peer) < settings.peer_timeout;
}

/* An idle rail is marked down once its round is lost and the peer has answered since. */
static bool has_tried_out_candidate(const struct peer *peer)
{
	for_each_path (path, peer) {
		if (path->state == PATH_UNUSED && health_round_lost(&path->health))
			return true;
	}
	return false;
}

/* A probe that goes unanswered ends this, by its loss. */
static bool is_at_rest(const struct peer *peer)
{
	for_each_path (path, peer) {
		if (path->state == PATH_DOWN || (path_in_use(path) && !path_takes_work(path)))
			return false;
	}
	return peer_has_conns(peer) && !peer->waits && !peer->pathless_since && !peer->pairing_due;
}

/* Begins the probes that are due. Returns when the next one is due or expires. */
static int64_t begin_probes(struct peer *peer, bool hurried)
{
	struct outlook outlook = interval_outlook(peer, hurried);
	int64_t next = NEVER;

	peer->watched_paths = 0;
	for_each_path (path, peer) {
		const struct attempt *attempt = &path->probe.attempt;
		int64_t due = attempt->open ? NEVER : interval_next_probe(path, &outlook);

		if (due <= peer->worker->now) {
			probe_begin(path);
			/* Without a route, the attempt has ended already. */
			due = interval_next_probe(path, &outlook);
		}
		next = MIN(next, attempt->open ? attempt->began + settings.probe_timeout : due);
		peer->watched_paths += path->state != PATH_UNUSED;
	}
	return next;
}

static void check_peer(struct peer *peer)
{
	struct worker *worker = peer->worker;

	for_each_path (path, peer)
		probe_tend(path, peer->hurried);
	peer->hurried = monitor_judge(peer);
	if (peer->pairing_due || (worker->now >= peer->check_at && has_tried_out_candidate(peer)))
		pairing_update(peer);
	if (!peer->fate && is_gone(peer))
		peer->fate = FAILURE_PEER_LOST;
	interval_set_relaxed(peer, !peer->hurried && is_at_rest(peer));

	int64_t next_probe = begin_probes(peer, peer->hurried);
	int64_t pause = peer->hurried	? interval_in_hurry(worker)
			: peer->relaxed ? CHECK_RELAXED
					: CHECK_INTERVAL;

	if (worker->now >= peer->check_at || worker->now + pause < peer->check_at)
		peer->check_at = worker->now + pause;
	peer->check_at = MIN(peer->check_at, next_probe);
}

/* The one pass over all peers, which comes less often as their paths multiply. */
static void scan(struct worker *worker)
{
	worker->watched_paths = 0;
	list_for_each (peer, &worker->awake, struct peer, awake) {
		worker->watched_paths += peer->watched_paths;
		if (worker->now >= peer->check_at || peer->pairing_due)
			peer_alert(peer);
	}
	worker->scan_at = worker->now + MAX(SCAN_INTERVAL, worker->watched_paths * SCAN_SPACING);
	for_each_rail (rail, worker) {
		meter_read(&rail->sent, rail->counters->sent_bytes, worker->now);
		meter_read(&rail->received, rail->counters->received_bytes, worker->now);
		for (enum endpoint role = ENDPOINT_BACKUP; role <= ENDPOINT_PROBE; role++) {
			if (rail->used[role].last &&
			    worker->now - rail->used[role].last > ENDPOINT_KEPT)
				rail_renew(rail, role);
		}
	}
}

static bool owes_us_acks(const struct peer *peer)
{
	return !list_empty(&peer->flight) || channel_busy(&peer->channel);
}

static bool is_due(const struct peer *peer)
{
	return owes_us_acks(peer) || peer->worker->now >= peer->check_at ||
	       (peer->relaxed && (peer->waits || peer->pairing_due));
}

void keepalive_run(struct worker *worker)
{
	unsigned hurried = 0;

	assert_locked(worker);
	if (worker->now >= worker->scan_at)
		scan(worker);
	list_for_each (peer, &worker->alert, struct peer, alert) {
		if (peer_is_awake(peer) && is_due(peer)) {
			if (is_needed(peer))
				check_peer(peer);
			else
				list_remove(&peer->awake);
		}
		if (!peer_is_awake(peer) || (peer->relaxed && !owes_us_acks(peer)))
			list_remove(&peer->alert);
		else if (peer->hurried)
			hurried += peer->watched_paths;
	}
	worker->hurried_paths = hurried;
}

void keepalive_transmit(struct worker *worker)
{
	if (worker->rejects_due)
		rejects_post(worker);
	if (worker_clock_precise(worker) < worker->probing_at)
		return;
	worker->probing_at = NEVER;
	list_for_each (path, &worker->probing, struct path, probe.link) {
		int64_t reply_at = reply_post(path);
		int64_t probe_at = peer_is_awake(path->peer) ? probe_post(path) : NEVER;

		if (MIN(reply_at, probe_at) == NEVER)
			list_remove(&path->probe.link);
		worker->probing_at = MIN(worker->probing_at, MIN(reply_at, probe_at));
	}
}
