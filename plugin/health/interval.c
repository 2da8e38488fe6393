#include "plugin/health/health.h"
#include "plugin/util/settings.h"

/*
 * Each pace slows down as the paths multiply: to 200 probes a second, to 20,000 in a hurry, and to
 * 40 for peers that nothing waits for.
 */
#define IDLE_SPACING	      (25 * NS_PER_MS)
#define IDLE_INTERVAL_LONGEST (60 * NS_PER_S)
#define WATCH_INTERVAL	      NS_PER_S
#define WATCH_SPACING	      (5 * NS_PER_MS)
#define HURRY_INTERVAL	      (3 * NS_PER_MS)
#define HURRY_SPACING	      (50 * NS_PER_US)

enum { PROBATION_PROBES_PER_ROUND = 100 };

#define PAUSE_LONGEST (30 * NS_PER_S)
/* The head start of paths that the routing table favours. */
#define DETOUR_DELAY (250 * NS_PER_MS)

static int64_t watch_interval(const struct worker *worker)
{
	return MAX(WATCH_INTERVAL, worker->watched_paths * WATCH_SPACING);
}

int64_t interval_when_idle(const struct worker *worker)
{
	return MIN(worker->watched_paths * IDLE_SPACING, IDLE_INTERVAL_LONGEST);
}

/* A worker with many peers answers them all, so it has a say in their pace too. */
static int64_t round_interval(const struct peer *peer)
{
	int64_t idle = MAX(interval_when_idle(peer->worker),
			   MIN(peer->wished_interval, IDLE_INTERVAL_LONGEST));

	return MAX(watch_interval(peer->worker), peer->relaxed ? idle : 0);
}

/* A peer's paths are probed together, so that one's silence can be set against another's answer. */
static int64_t next_round(const struct peer *peer)
{
	int64_t interval = round_interval(peer);
	int64_t offset = (int64_t)(peer->id % (uint64_t)interval);

	return ((peer->worker->now + offset) / interval + 1) * interval - offset;
}

void interval_set_relaxed(struct peer *peer, bool relaxed)
{
	bool hastens = peer->relaxed && !relaxed;

	peer->relaxed = relaxed;
	for_each_path (path, peer) {
		if (hastens && path_in_use(path))
			path->probe.due_at = MIN(path->probe.due_at, next_round(peer));
	}
}

static bool is_like_pair(const struct path *path)
{
	return path == peer_like_path(path->peer, path->rail->index);
}

/* A standby's like pair is meant to work, and is tried as often as a path that is down. */
static int64_t after_pause(struct path *path)
{
	int64_t interval = watch_interval(path->peer->worker);

	if (path->state != PATH_UNUSED || path->peer->pathless_since ||
	    (path_tier(path) == TIER_STANDBY && is_like_pair(path)))
		return path->probe.attempt.began + interval;
	path->probe.pause = MAX(interval, MIN(2 * path->probe.pause, PAUSE_LONGEST));
	return path->probe.attempt.began + path->probe.pause;
}

void interval_after_pass(struct path *path)
{
	path->probe.due_at = path->probe.misrouted && path->state == PATH_UNUSED
				     ? after_pause(path)
				     : next_round(path->peer);
}

void interval_after_loss(struct path *path)
{
	if (!health_round_lost(&path->health))
		path->probe.due_at = path->probe.attempt.began + settings.probe_timeout;
	else
		path->probe.due_at = after_pause(path);
}

static bool is_starved(const struct peer *peer)
{
	return peer->starved && peer->backlog;
}

struct outlook interval_outlook(const struct peer *peer, bool hurried)
{
	struct outlook outlook = {.desperate = true, .hurried = hurried};

	for_each_path (path, peer) {
		if (path->probe.route.kind == ROUTE_DIRECT)
			outlook.locals_routed |= 1U << path->rail->index;
		if (!path_in_use(path))
			continue;
		outlook.locals_in_use[path_tier(path)] |= 1U << path->rail->index;
		outlook.remotes_in_use[path_tier(path)] |= 1U << path->remote;
		outlook.answers[path_tier(path)] |= !path->health.lost_probes;
		outlook.desperate &= path->health.lost_probes > 0;
	}
	outlook.desperate |= is_starved(peer);
	return outlook;
}

static bool has_direct_like_pair(const struct peer *peer, unsigned rail)
{
	const struct path *like =
		rail < peer->worker->rail_count ? peer_like_path(peer, rail) : NULL;

	return like && like->probe.route.kind == ROUTE_DIRECT;
}

/*
 * Where all rails reach all, most dials are for pairs that will not be used. They follow the like
 * pairs, so that a rank with many peers has a path to each before it has all paths to any. So do
 * the paths of standbys.
 */
static int64_t first_try_due(const struct path *path)
{
	const struct peer *peer = path->peer;

	if (path_tier(path) == TIER_OWN &&
	    (path->remote == path->rail->index || !has_direct_like_pair(peer, path->remote) ||
	     !has_direct_like_pair(peer, path->rail->index)))
		return 0;
	return peer->woke_at + DETOUR_DELAY * worker_stretch(peer->worker) -
	       (peer->replied_at ? DETOUR_DELAY : 0);
}

static bool like_pair_is_hopeful(const struct peer *peer, unsigned local)
{
	return has_direct_like_pair(peer, local) &&
	       !peer_like_path(peer, local)->health.lost_probes;
}

static bool tier_is_hopeful(const struct peer *peer, enum tier tier, const struct outlook *outlook)
{
	for_each_path (path, peer) {
		if (path_tier(path) == tier && path->state == PATH_UNUSED && is_like_pair(path) &&
		    like_pair_is_hopeful(peer, path->rail->index))
			return true;
	}
	return outlook->answers[tier];
}

/* Three standbys at each end make 16 paths, and a healthy peer has only the four like pairs tried.
 */
static bool is_called_for(const struct path *path, const struct outlook *outlook)
{
	const struct peer *peer = path->peer;

	if (is_starved(peer))
		return true;
	switch (path_tier(path)) {
	case TIER_MIXED:
		return !tier_is_hopeful(peer, TIER_OWN, outlook) ||
		       !tier_is_hopeful(peer, TIER_STANDBY, outlook);
	case TIER_STANDBY:
		return is_like_pair(path) || !like_pair_is_hopeful(peer, path->rail->index);
	default:
		return true;
	}
}

/*
 * With a subnet for each rail, most pairs have no route or take a detour, and that is as it should
 * be. They are tried, and so reported, only for a rail that has nothing better.
 */
static int64_t candidate_due(const struct path *path, const struct outlook *outlook)
{
	const struct peer *peer = path->peer;
	bool needed = !(outlook->locals_in_use[path_tier(path)] >> path->rail->index & 1) ||
		      !(outlook->remotes_in_use[path_tier(path)] >> path->remote & 1);
	bool wants_detours = path_tier(path) == TIER_OWN && !like_rail_is_absent(path) &&
			     !(outlook->locals_routed >> path->rail->index & 1);
	bool untried = path->probe.step == STEP_GREET && !path->health.lost_probes;
	int64_t due = path->probe.due_at;

	if (!peer->rails[path->remote].address.size || !is_called_for(path, outlook))
		return NEVER;
	if (outlook->desperate)
		due = MIN(due, path->probe.attempt.began + watch_interval(peer->worker));
	if (path->probe.route.kind == ROUTE_DIRECT && untried)
		return MAX(due, first_try_due(path));
	if (path->probe.route.kind == ROUTE_DIRECT)
		return needed || outlook->desperate ? due : NEVER;
	if (outlook->desperate || wants_detours)
		return MAX(due, peer->woke_at + DETOUR_DELAY);
	/* Its route may have gone with a link that has since come back. */
	return needed && path->probe.route.kind == ROUTE_NONE && path->health.lost_probes ? due
											  : NEVER;
}

int64_t interval_in_hurry(const struct worker *worker)
{
	return MAX(HURRY_INTERVAL, worker->hurried_paths * HURRY_SPACING) * worker_stretch(worker);
}

int64_t interval_next_probe(const struct path *path, const struct outlook *outlook)
{
	int64_t due = path->probe.due_at;

	if (path->state == PATH_DOWN)
		return outlook->desperate ? due : MAX(due, path->health.held_until);
	if (path->state == PATH_UNUSED && !path->load.stripes)
		return candidate_due(path, outlook);
	if (outlook->hurried && !path->health.lost_probes)
		return MIN(due, path->probe.attempt.began + interval_in_hurry(path->peer->worker));
	if (path->health.probation && !path->health.lost_probes)
		return MIN(due, path->probe.attempt.began + watch_interval(path->peer->worker) /
								    PROBATION_PROBES_PER_ROUND);
	return due;
}
