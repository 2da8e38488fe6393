#include "plugin/health/health.h"
#include "plugin/util/settings.h"

#define FIRST_CONTACT (100 * NS_PER_MS)

static bool like_pair_pending(const struct peer *peer, unsigned rail)
{
	const struct path *path =
		rail < peer->worker->rail_count ? peer_like_path(peer, rail) : NULL;

	return path && path->probe.attempt.open && !health_passed(&path->health);
}

/* Replies come in any order at first contact, and a path should not go up only to be replaced. */
static bool is_premature(const struct path *path)
{
	const struct peer *peer = path->peer;

	return path->state == PATH_UNUSED && !peer->pathless_since &&
	       peer->worker->now - peer->woke_at < FIRST_CONTACT &&
	       (like_pair_pending(peer, path->rail->index) ||
		like_pair_pending(peer, path->remote));
}

static bool has_any_edge(const struct rail_graph *graph)
{
	for (unsigned local = 0; local < graph->local_count; local++) {
		if (graph->edges[local])
			return true;
	}
	return false;
}

/* Each tier is paired by itself, since it must be able to carry everything. Tells if it has any. */
static bool choose_tier(struct peer *peer, enum tier tier, bool detours, struct rail_graph *all)
{
	struct rail_graph chosen = {all->local_count, all->remote_count, {0}};
	struct rail_graph direct = chosen, misrouted = chosen;

	for_each_path (path, peer) {
		if (path_tier(path) != tier || !health_passed(&path->health))
			continue;
		if (is_premature(path))
			peer->pairing_due = true;
		else
			(path->probe.misrouted ? &misrouted : &direct)->edges[path->rail->index] |=
				1U << path->remote;
	}
	matching_choose(&direct, &chosen);
	if (detours)
		matching_choose(&misrouted, &chosen);
	for (unsigned local = 0; local < chosen.local_count; local++)
		all->edges[local] |= chosen.edges[local];
	return has_any_edge(&chosen);
}

/* The mixed tier moves only the end that has failed. It is also the reserve of last resort. */
static bool choose_tiers(struct peer *peer, bool detours, struct rail_graph *chosen)
{
	bool own = choose_tier(peer, TIER_OWN, detours, chosen);
	bool standby = choose_tier(peer, TIER_STANDBY, detours, chosen);

	if (!own || !standby)
		choose_tier(peer, TIER_MIXED, detours, chosen);
	return has_any_edge(chosen);
}

/* At first contact a detour may answer before the direct path does, and is no reason to warn. */
static bool direct_path_is_awaited(const struct peer *peer)
{
	bool awaited = false;

	for (unsigned rail = 0; rail < peer->worker->device->rail_count; rail++) {
		const struct path *like = peer_like_path(peer, rail);

		awaited |= like && like->probe.route.kind == ROUTE_DIRECT &&
			   !like->health.was_used && !health_passed(&like->health) &&
			   !health_round_lost(&like->health);
	}
	return awaited && peer->pathless_since;
}

static struct rail_graph choose_paths(struct peer *peer)
{
	struct rail_graph chosen = {peer->worker->rail_count, peer->rail_count, {0}};

	peer->pairing_due = false;
	if (!choose_tiers(peer, settings.match_interface == MATCH_OFF, &chosen) &&
	    settings.match_interface == MATCH_ON && !direct_path_is_awaited(peer))
		choose_tiers(peer, true, &chosen);
	return chosen;
}

/*
 * A rail that never got a path shows as down too, where the peer is fine and the rail was meant to
 * work. Among guessed rails, only a broken MTU tells that. A standby need not reach every peer, and
 * a rail whose like has no link at the peer is not the one at fault.
 */
static bool stands_for_idle_rail(const struct path *path, const struct rail_graph *chosen)
{
	const struct peer *peer = path->peer;
	bool tried_out = health_passed(&path->health) || health_round_lost(&path->health);

	if (chosen->edges[path->rail->index] || peer->pathless_since ||
	    path->rail->role == ROLE_STANDBY || like_rail_is_absent(path))
		return false;
	if (path->state == PATH_DOWN)
		return true;
	if (peer->pairing_due ||
	    (peer->worker->device->guessed && path->probe.result != PROBE_SIZE_LIMITED))
		return false;
	return tried_out && peer->heard_stamp > path->health.round_lost_at &&
	       path == peer_telling_path(peer, path->rail->index);
}

static enum path_state due_state(const struct path *path, const struct rail_graph *chosen)
{
	bool off_course = path->probe.misrouted && settings.match_interface != MATCH_OFF;

	if (has_edge(chosen, path->rail->index, path->remote))
		return health_is_degraded(&path->health) || off_course ? PATH_DEGRADED : PATH_UP;
	if (path->state == PATH_DOWN && path->health.was_used && !health_passed(&path->health))
		return PATH_DOWN;
	return stands_for_idle_rail(path, chosen) ? PATH_DOWN : PATH_UNUSED;
}

void pairing_update(struct peer *peer)
{
	struct rail_graph chosen = choose_paths(peer);
	bool any = has_any_edge(&chosen);

	if (any || !peer->pathless_since)
		peer->pathless_since = any ? 0 : peer->worker->now;
	for_each_path (path, peer)
		health_paired(&path->health, has_edge(&chosen, path->rail->index, path->remote),
			      peer->worker->now);
	carriers_choose(peer);
	for_each_path (path, peer)
		report_path_state(path, due_state(path, &chosen));
	peer_note_change(peer);
}
