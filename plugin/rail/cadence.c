#include "plugin/rail/cadence.h"

#include "plugin/rail/probe.h"
#include "plugin/util/settings.h"

/*
 * Each pace slows down as the paths multiply: to 200 probes a second, to 20,000 in a hurry, and to
 * 40 for peers that nothing waits for.
 */
#define IDLE_SPACING	      (25 * NS_PER_MS)
#define IDLE_INTERVAL_LONGEST (60 * NS_PER_S)
#define WATCH_INTERVAL	      NS_PER_S
#define WATCH_SPACING	      (5 * NS_PER_MS)
#define HURRY_INTERVAL	      (10 * NS_PER_MS)
#define HURRY_SPACING	      (50 * NS_PER_US)

#define PAUSE_LONGEST (30 * NS_PER_S)
/* The head start of paths that the routing table favours. */
#define DETOUR_DELAY (250 * NS_PER_MS)

/* What the peer's paths as a whole call for. */
struct outlook {
	uint32_t locals_in_use; /* a bit for each rail */
	uint32_t remotes_in_use;
	uint32_t locals_routed;
	bool desperate; /* no path in use is answering */
};

static int64_t watch_interval(const struct station *station)
{
	return MAX(WATCH_INTERVAL, station->watched_paths * WATCH_SPACING);
}

int64_t cadence_idle_interval(const struct station *station)
{
	return MIN(station->watched_paths * IDLE_SPACING, IDLE_INTERVAL_LONGEST);
}

/* A station with many peers answers them all, so it has a say in their pace too. */
static int64_t round_interval(const struct peer *peer)
{
	int64_t idle = MAX(cadence_idle_interval(peer->station),
			   MIN(peer->wished_interval, IDLE_INTERVAL_LONGEST));

	return MAX(watch_interval(peer->station), peer->relaxed ? idle : 0);
}

/* A peer's paths are probed together, so that one's silence can be set against another's answer. */
static int64_t next_round(const struct peer *peer)
{
	int64_t interval = round_interval(peer);
	int64_t offset = (int64_t)(peer->id % (uint64_t)interval);

	return ((peer->station->now + offset) / interval + 1) * interval - offset;
}

void cadence_set_relaxed(struct peer *peer, bool relaxed)
{
	bool hastens = peer->relaxed && !relaxed;

	peer->relaxed = relaxed;
	for_each_path (path, peer) {
		if (hastens && path_in_use(path))
			path->probe_at = MIN(path->probe_at, next_round(peer));
	}
}

static int64_t after_pause(struct path *path)
{
	int64_t interval = watch_interval(path->peer->station);

	if (path->state != PATH_UNUSED || path->peer->pathless_since)
		return path->attempt.began + interval;
	path->pause = MAX(interval, MIN(2 * path->pause, PAUSE_LONGEST));
	return path->attempt.began + path->pause;
}

void cadence_after_answer(struct path *path)
{
	path->probe_at = path->misrouted && path->state == PATH_UNUSED ? after_pause(path)
								       : next_round(path->peer);
}

void cadence_after_failure(struct path *path)
{
	if (!path_failed_round(path))
		path->probe_at = path->attempt.began + settings.probe_timeout;
	else
		path->probe_at = after_pause(path);
}

static struct outlook look_over(const struct peer *peer)
{
	struct outlook outlook = {.desperate = true};

	for_each_path (path, peer) {
		if (path->route.kind == ROUTE_DIRECT)
			outlook.locals_routed |= 1U << path->rail->index;
		if (!path_in_use(path))
			continue;
		outlook.locals_in_use |= 1U << path->rail->index;
		outlook.remotes_in_use |= 1U << path->remote;
		outlook.desperate &= path->failures > 0;
	}
	return outlook;
}

static bool has_direct_like_pair(const struct peer *peer, unsigned rail)
{
	return rail < peer->rail_count && rail < peer->station->rail_count &&
	       peer_path(peer, rail, rail)->route.kind == ROUTE_DIRECT;
}

/*
 * Where all rails reach all, most dials are for pairs that will not be used. They follow the like
 * pairs, so that a rank with many peers has a path to each before it has all paths to any.
 */
static int64_t first_try_due(const struct path *path)
{
	const struct peer *peer = path->peer;

	if (path->remote == path->rail->index || !has_direct_like_pair(peer, path->remote) ||
	    !has_direct_like_pair(peer, path->rail->index))
		return 0;
	return peer->woke_at + station_patience(peer->station, DETOUR_DELAY) -
	       (peer->answered ? DETOUR_DELAY : 0);
}

/*
 * With a subnet for each rail, most pairs have no route or take a detour, and that is as it should
 * be. They are tried, and so reported, only for a rail that has nothing better.
 */
static int64_t candidate_due(const struct path *path, const struct outlook *outlook)
{
	const struct peer *peer = path->peer;
	bool needed = !(outlook->locals_in_use >> path->rail->index & 1) ||
		      !(outlook->remotes_in_use >> path->remote & 1);
	bool untried = path->step == STEP_GREET && !path->failures;
	int64_t due = path->probe_at;

	if (!peer->rails[path->remote].address.size)
		return NEVER;
	if (outlook->desperate)
		due = MIN(due, path->attempt.began + watch_interval(peer->station));
	if (path->route.kind == ROUTE_DIRECT && untried)
		return MAX(due, first_try_due(path));
	if (path->route.kind == ROUTE_DIRECT)
		return needed || outlook->desperate ? due : NEVER;
	if (outlook->desperate || !(outlook->locals_routed >> path->rail->index & 1))
		return MAX(due, peer->woke_at + DETOUR_DELAY);
	/* Its route may have gone with a link that has since come back. */
	return needed && path->route.kind == ROUTE_NONE && path->failures ? due : NEVER;
}

static int64_t probe_due(const struct path *path, const struct outlook *outlook, bool hurried)
{
	int64_t hurry = MAX(HURRY_INTERVAL, path->peer->station->hurried_paths * HURRY_SPACING);

	if (path->state == PATH_DOWN)
		return outlook->desperate ? path->probe_at : MAX(path->probe_at, path->held_until);
	if (path->state == PATH_UNUSED && !path->load.stripes)
		return candidate_due(path, outlook);
	if (hurried && !path->failures)
		return MIN(path->probe_at,
			   path->attempt.began + station_patience(path->peer->station, hurry));
	return path->probe_at;
}

int64_t cadence_run(struct peer *peer, bool hurried)
{
	struct outlook outlook = look_over(peer);
	int64_t next = NEVER;

	peer->watched_paths = 0;
	for_each_path (path, peer) {
		const struct attempt *attempt = &path->attempt;

		if (!attempt->open && probe_due(path, &outlook, hurried) <= peer->station->now)
			probe_begin(path);

		int64_t due = attempt->open ? attempt->began + settings.probe_timeout
					    : probe_due(path, &outlook, hurried);

		next = MIN(next, due);
		peer->watched_paths += path->state != PATH_UNUSED;
	}
	return next;
}
