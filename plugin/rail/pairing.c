#include "plugin/rail/pairing.h"

#include "plugin/util/settings.h"

#define FIRST_CONTACT (100 * NS_PER_MS)

enum { NOBODY = -1 };

static bool has_edge(const struct rail_graph *graph, unsigned local, unsigned remote)
{
	return graph->edges[local] >> remote & 1;
}

static unsigned uses_of_local(const struct rail_graph *graph, unsigned local)
{
	return (unsigned)__builtin_popcount(graph->edges[local]);
}

static unsigned uses_of_remote(const struct rail_graph *graph, unsigned remote)
{
	unsigned uses = 0;

	for (unsigned local = 0; local < graph->local_count; local++)
		uses += has_edge(graph, local, remote);
	return uses;
}

/* Finds a rail a partner, by moving others to other partners if need be. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each rail at most */
static bool find_partner(const struct rail_graph *open, unsigned local, int holder[],
			 uint32_t *tried)
{
	for (unsigned remote = 0; remote < open->remote_count; remote++) {
		if (!has_edge(open, local, remote) || *tried >> remote & 1)
			continue;
		*tried |= 1U << remote;
		if (holder[remote] == NOBODY ||
		    find_partner(open, (unsigned)holder[remote], holder, tried)) {
			holder[remote] = (int)local;
			return true;
		}
	}
	return false;
}

/*
 * A maximum matching among the rails not yet in use. Where any pairing would do, like positions
 * pair up: both ends then choose alike, and in a rail-optimised network stay within one switch.
 */
static void match(const struct rail_graph *open, struct rail_graph *chosen)
{
	struct rail_graph free = *open;
	int holder[DEVICE_RAILS_MAX];
	uint32_t taken = 0;

	for (unsigned local = 0; local < open->local_count; local++)
		taken |= chosen->edges[local];
	for (unsigned i = 0; i < DEVICE_RAILS_MAX; i++) {
		free.edges[i] = chosen->edges[i] ? 0 : free.edges[i] & ~taken;
		holder[i] = has_edge(&free, i, i) ? (int)i : NOBODY;
	}
	for (unsigned local = 0; local < DEVICE_RAILS_MAX; local++) {
		if (!has_edge(&free, local, local))
			find_partner(&free, local, holder, &(uint32_t){0});
	}
	for (unsigned remote = 0; remote < open->remote_count; remote++) {
		if (holder[remote] != NOBODY)
			chosen->edges[holder[remote]] |= 1U << remote;
	}
}

/* Gives one rail that is left over a share of the least used rail that it reaches. */
static bool share_one(const struct rail_graph *open, struct rail_graph *chosen)
{
	unsigned fewest = UINT32_MAX, best_local = 0, best_remote = 0;

	for (unsigned local = 0; local < open->local_count; local++) {
		for (unsigned remote = 0; remote < open->remote_count; remote++) {
			unsigned here = uses_of_local(chosen, local);
			unsigned there = uses_of_remote(chosen, remote);

			if (!has_edge(open, local, remote) || (here && there) ||
			    here + there >= fewest)
				continue;
			fewest = here + there;
			best_local = local;
			best_remote = remote;
		}
	}
	if (fewest != UINT32_MAX)
		chosen->edges[best_local] |= 1U << best_remote;
	return fewest != UINT32_MAX;
}

void pairing_choose(const struct rail_graph *open, struct rail_graph *chosen)
{
	match(open, chosen);
	while (share_one(open, chosen))
		continue;
}

static bool like_pair_pending(const struct peer *peer, unsigned rail)
{
	if (rail >= peer->rail_count || rail >= peer->station->rail_count)
		return false;

	const struct path *path = peer_path(peer, rail, rail);

	return path->attempt.open && !path->passed;
}

/* Replies come in any order at first contact, and a path should not go up only to be replaced. */
static bool is_premature(const struct path *path)
{
	const struct peer *peer = path->peer;

	return path->state == PATH_UNUSED && peer->stream.control &&
	       peer->station->now - peer->woke_at < FIRST_CONTACT &&
	       (like_pair_pending(peer, path->rail->index) ||
		like_pair_pending(peer, path->remote));
}

static struct rail_graph choose_paths(struct peer *peer)
{
	struct rail_graph chosen = {peer->station->rail_count, peer->rail_count, {0}};
	struct rail_graph direct = chosen, misrouted = chosen;
	bool any_direct = false;

	peer->pairing_due = false;
	for_each_path (path, peer) {
		if (!path->passed)
			continue;
		if (is_premature(path)) {
			peer->pairing_due = true;
			continue;
		}
		(path->misrouted ? &misrouted : &direct)->edges[path->rail->index] |=
			1U << path->remote;
		any_direct |= !path->misrouted;
	}
	pairing_choose(&direct, &chosen);
	if (settings.match_interface == MATCH_OFF ||
	    (settings.match_interface == MATCH_ON && !any_direct))
		pairing_choose(&misrouted, &chosen);
	return chosen;
}

/*
 * A rail that never got a path shows as down too, where the peer is fine and the rail was meant to
 * work. Among guessed rails, only a broken MTU tells that.
 */
static bool stands_for_idle_rail(const struct path *path, const struct rail_graph *chosen)
{
	const struct peer *peer = path->peer;
	bool tried_out = path->passed || path_failed_round(path);

	if (chosen->edges[path->rail->index] || peer->pathless_since)
		return false;
	if (path->state == PATH_DOWN)
		return true;
	if (peer->pairing_due ||
	    (peer->station->device->guessed && path->result != PROBE_SIZE_LIMITED))
		return false;
	return tried_out && peer->heard_stamp > path->round_failed_at &&
	       path == peer_telling_path(peer, path->rail->index);
}

static enum path_state due_state(const struct path *path, const struct rail_graph *chosen)
{
	bool off_course = path->misrouted && settings.match_interface != MATCH_OFF;

	if (has_edge(chosen, path->rail->index, path->remote))
		return path->slow || off_course ? PATH_DEGRADED : PATH_UP;
	if (path->state == PATH_DOWN && path->was_used && !path->passed)
		return PATH_DOWN;
	return stands_for_idle_rail(path, chosen) ? PATH_DOWN : PATH_UNUSED;
}

/* The first sound path, which the peer is likely to choose too: TCP's ACKs then ride for free. */
static struct path *best_control_path(struct peer *peer)
{
	struct path *best = NULL;
	int best_merit = 0;

	for_each_path (path, peer) {
		int merit = path_in_use(path) ? 1 + 2 * !path_doubtful(path) + !path->slow : 0;

		if (merit > best_merit) {
			best = path;
			best_merit = merit;
		}
	}
	return best;
}

void pairing_update(struct peer *peer)
{
	struct rail_graph chosen = choose_paths(peer);
	struct stream *stream = &peer->stream;
	bool any = false;

	for (unsigned local = 0; local < chosen.local_count; local++)
		any |= chosen.edges[local] != 0;
	if (any || !peer->pathless_since)
		peer->pathless_since = any ? 0 : peer->station->now;
	for_each_path (path, peer)
		path_enter(path, due_state(path, &chosen));

	struct path *best = best_control_path(peer);

	if (!stream->control || !path_in_use(stream->control))
		stream_move(peer, best);
	else if (!best->unanswered_since)
		stream->control = best;
	peer->station->handlers->advanced(peer);
}
