#include "plugin/health/health.h"
#include "plugin/util/settings.h"

#define FIRST_CONTACT (100 * NS_PER_MS)

static bool like_pair_pending(const struct peer *peer, unsigned rail)
{
	if (rail >= peer->rail_count || rail >= peer->worker->rail_count)
		return false;

	const struct path *path = peer_path(peer, rail, rail);

	return path->probe.attempt.open && !health_passed(&path->health);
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

static struct rail_graph choose_paths(struct peer *peer)
{
	struct rail_graph chosen = {peer->worker->rail_count, peer->rail_count, {0}};
	struct rail_graph direct = chosen, misrouted = chosen;
	bool any_direct = false;

	peer->pairing_due = false;
	for_each_path (path, peer) {
		if (!health_passed(&path->health))
			continue;
		if (is_premature(path)) {
			peer->pairing_due = true;
			continue;
		}
		(path->probe.misrouted ? &misrouted : &direct)->edges[path->rail->index] |=
			1U << path->remote;
		any_direct |= !path->probe.misrouted;
	}
	matching_choose(&direct, &chosen);
	if (settings.match_interface == MATCH_OFF ||
	    (settings.match_interface == MATCH_ON && !any_direct))
		matching_choose(&misrouted, &chosen);
	return chosen;
}

/*
 * A rail that never got a path shows as down too, where the peer is fine and the rail was meant to
 * work. Among guessed rails, only a broken MTU tells that.
 */
static bool stands_for_idle_rail(const struct path *path, const struct rail_graph *chosen)
{
	const struct peer *peer = path->peer;
	bool tried_out = health_passed(&path->health) || health_round_lost(&path->health);

	if (chosen->edges[path->rail->index] || peer->pathless_since)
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
		return path->health.slow || off_course ? PATH_DEGRADED : PATH_UP;
	if (path->state == PATH_DOWN && path->health.was_used && !health_passed(&path->health))
		return PATH_DOWN;
	return stands_for_idle_rail(path, chosen) ? PATH_DOWN : PATH_UNUSED;
}

void pairing_update(struct peer *peer)
{
	struct rail_graph chosen = choose_paths(peer);
	bool any = false;

	for (unsigned local = 0; local < chosen.local_count; local++)
		any |= chosen.edges[local] != 0;
	if (any || !peer->pathless_since)
		peer->pathless_since = any ? 0 : peer->worker->now;
	for_each_path (path, peer) {
		health_paired(&path->health, has_edge(&chosen, path->rail->index, path->remote));
		report_path_state(path, due_state(path, &chosen));
	}
	peer_note_change(peer);
}
