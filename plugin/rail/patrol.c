#include "plugin/rail/patrol.h"

#include "plugin/rail/cadence.h"
#include "plugin/rail/health.h"
#include "plugin/rail/pairing.h"
#include "plugin/rail/probe.h"
#include "plugin/util/settings.h"

#define KNOCK_INTERVAL (250 * NS_PER_MS)
#define LOST_AFTER     (2 * NS_PER_S)
#define CHECK_HURRIED  (10 * NS_PER_MS)
#define CHECK_INTERVAL (100 * NS_PER_MS)
#define CHECK_RELAXED  NS_PER_S
#define SWEEP_INTERVAL (100 * NS_PER_MS)
#define SWEEP_SPACING  (50 * NS_PER_US)

/*
 * A dead rail or a stopped peer leaves a TCP connection taking messages. Only a peer that is gone
 * resets it and then refuses every new dial, which libfabric shows as posts that are never taken.
 * Or another station has its port by then.
 */
static void knock(struct peer *peer)
{
	int64_t now = peer->station->now, refused_since = 0;

	peer->knock_at = now + KNOCK_INTERVAL;
	for_each_path (path, peer) {
		if (!path_in_use(path) || !path->established_on ||
		    path->established_on != path->rail->used_since[path->endpoint] ||
		    path->rail->spec->nic->provider->kind != PROVIDER_IP)
			continue;
		if (path->result != PROBE_WRONG_SERVICE && stream_post_ack(path))
			path->refused_since = 0;
		else if (!path->refused_since)
			path->refused_since = now;
		refused_since =
			MAX(refused_since, path->refused_since ? path->refused_since : NEVER);
	}
	if (refused_since && now - refused_since >= LOST_AFTER)
		peer->fate = peer->fate ? peer->fate : FAILURE_PEER_LOST;
}

static bool is_needed(const struct peer *peer)
{
	/* A firewall's resets look like a death too, and may end. */
	if (peer->fate)
		return peer->fate == FAILURE_PEER_LOST && peer->users;
	if (peer->users || peer->station->now < peer->wanted_until)
		return true;
	return stream_busy(&peer->stream) && peer_silence(peer) < settings.peer_timeout;
}

/* An idle rail is marked down once its round has failed and the peer has answered since. */
static bool has_tried_out_candidate(const struct peer *peer)
{
	for_each_path (path, peer) {
		if (path->state == PATH_UNUSED && path_failed_round(path))
			return true;
	}
	return false;
}

/* A probe that goes unanswered ends this, by its failure. */
static bool is_at_rest(const struct peer *peer)
{
	for_each_path (path, peer) {
		if (path->state == PATH_DOWN || (path_in_use(path) && path_doubtful(path)))
			return false;
	}
	return peer->users && !peer->waits && !peer->pathless_since && !peer->pairing_due;
}

/* Returns whether its probes are being hurried. */
static bool check_peer(struct peer *peer)
{
	int64_t now = peer->station->now;

	for_each_path (path, peer) {
		probe_expire(path);
		if (path_in_use(path) || path->load.stripes)
			health_judge_path(path);
	}
	if (health_judge_rates(peer) || peer->pairing_due ||
	    (now >= peer->check_at && has_tried_out_candidate(peer)))
		pairing_update(peer);
	if (now >= peer->knock_at && peer_silence(peer) > KNOCK_INTERVAL)
		knock(peer);

	bool hurried = health_is_worrying(peer);

	cadence_set_relaxed(peer, !hurried && is_at_rest(peer));

	int64_t next_probe = cadence_run(peer, hurried);
	int64_t pause = peer->relaxed ? CHECK_RELAXED : CHECK_INTERVAL;

	if (now >= peer->check_at || now + pause < peer->check_at)
		peer->check_at = now + (hurried ? CHECK_HURRIED : pause);
	peer->check_at = MIN(peer->check_at, next_probe);
	return hurried;
}

/* The one pass over all peers, which comes less often as their paths multiply. */
static void sweep(struct station *station)
{
	station->watched_paths = 0;
	list_for_each (peer, &station->awake, struct peer, awake) {
		station->watched_paths += peer->watched_paths;
		if (station->now >= peer->check_at || peer->pairing_due)
			peer_alert(peer);
	}
	station->sweep_at =
		station->now + MAX(SWEEP_INTERVAL, station->watched_paths * SWEEP_SPACING);
}

static bool is_expected(const struct peer *peer)
{
	return peer->stripes || stream_busy(&peer->stream);
}

static bool is_due(const struct peer *peer)
{
	return is_expected(peer) || peer->station->now >= peer->check_at ||
	       (peer->relaxed && (peer->waits || peer->pairing_due));
}

void patrol_run(struct station *station)
{
	unsigned hurried = 0;

	if (station->now >= station->sweep_at)
		sweep(station);
	list_for_each (peer, &station->alert, struct peer, alert) {
		if (!list_empty(&peer->awake) && is_due(peer)) {
			if (!is_needed(peer))
				list_remove(&peer->awake);
			else if (check_peer(peer))
				hurried += peer->watched_paths;
		}
		if (list_empty(&peer->awake) || (peer->relaxed && !is_expected(peer)))
			list_remove(&peer->alert);
	}
	station->hurried_paths = hurried;
}
