#include "plugin/rail/peer.h"

#include <search.h>
#include <stdlib.h>

#include "order.h"

/* Long enough for one that has probed us to go on and ask for a connection. */
#define WANTED_FOR (2 * NS_PER_S)

static int compare_ids(const void *left, const void *right)
{
	return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

struct peer *peer_find(struct station *station, uint64_t id)
{
	if (station->last_heard && station->last_heard->id == id)
		return station->last_heard;

	struct peer **found = tfind(&id, &station->peers_by_id, compare_ids);

	return found ? station->last_heard = *found : NULL;
}

static void init_paths(struct peer *peer)
{
	for_each_path (path, peer) {
		ptrdiff_t index = path - peer->paths;

		path->peer = peer;
		path->rail = &peer->station->rails[index / peer->rail_count];
		path->remote = (uint8_t)(index % peer->rail_count);
		path->route.kind = ROUTE_NONE;
		path->state_since = peer->station->now;
		list_init(&path->errand);
	}
}

static struct peer *add_peer(struct station *station, const struct introduction *introduction)
{
	uint16_t path_count = (uint16_t)(station->rail_count * introduction->rail_count);
	struct peer *peer = calloc(1, sizeof(*peer) + path_count * sizeof(struct path));

	if (!peer)
		return NULL;
	peer->id = introduction->station;
	if (!tsearch(peer, &station->peers_by_id, compare_ids)) {
		free(peer);
		return NULL;
	}
	peer->station = station;
	peer->token = introduction->token;
	peer->rail_count = introduction->rail_count;
	peer->path_count = path_count;
	stream_init(&peer->stream);
	list_init(&peer->awake);
	list_init(&peer->alert);
	list_append(&station->peers, &peer->link);
	init_paths(peer);
	return peer;
}

static void learn_rail(struct peer *peer, unsigned remote, const struct peer_rail *told)
{
	struct peer_rail *known = &peer->rails[remote];

	if (*told->name)
		memcpy(known->name, told->name, sizeof(known->name));
	if (known->address.size || !told->address.size)
		return;
	known->address = told->address;
	for_each_rail (rail, peer->station)
		path_find_route(peer_path(peer, rail->index, remote));
	peer_want_check(peer);
}

struct peer *peer_meet(struct station *station, const struct introduction *introduction)
{
	struct peer *peer = peer_find(station, introduction->station);

	if (!peer)
		peer = add_peer(station, introduction);
	if (!peer || peer->token != introduction->token ||
	    peer->rail_count != introduction->rail_count)
		return NULL;
	/* A handle has no room for the process id, nor always for the whole name of the host. */
	if (!peer->identity.pid)
		peer->identity = introduction->identity;
	for (unsigned remote = 0; remote < peer->rail_count; remote++)
		learn_rail(peer, remote, &introduction->rails[remote]);
	return peer;
}

void peers_free(struct station *station)
{
	tdestroy(station->peers_by_id, free);
	station->peers_by_id = station->last_heard = NULL;
}

void peer_want_check(struct peer *peer)
{
	peer->check_at = peer->station->upkeep_at = 0;
	peer->station->lively = true;
	peer_alert(peer);
}

void peer_wake(struct peer *peer)
{
	struct station *station = peer->station;

	peer->wanted_until = station->now + WANTED_FOR;
	if (!list_empty(&peer->awake))
		return;
	list_append(&station->awake, &peer->awake);
	peer->woke_at = station->now;
	if (!peer->stream.control)
		peer->pathless_since = station->now;
	/* What passed still counts, but no time spent asleep does. */
	for_each_path (path, peer) {
		path->unanswered_since = path->refused_since = path->pause = 0;
		path->failures = path->witnessed = 0;
		path->attempt.open = false;
	}
	stream_move(peer, peer->stream.control);
	peer_want_check(peer);
}

static void count_paths(struct peer *peer, int64_t change)
{
	for_each_path (path, peer) {
		if (path->state != PATH_UNUSED)
			path->rail->counters->paths[path->state] += (uint64_t)change;
	}
}

void peer_hold(struct peer *peer)
{
	if (!peer->users++)
		count_paths(peer, 1);
	peer_wake(peer);
}

void peer_release(struct peer *peer)
{
	if (!--peer->users)
		count_paths(peer, -1);
}

/* NEVER if it has left nothing unanswered. A stripe that lands is an answer too. */
static int64_t silent_since(const struct path *path)
{
	return path->unanswered_since ? MAX(path->unanswered_since, path->load.measured_at) : NEVER;
}

int64_t peer_silence(const struct peer *peer)
{
	int64_t since = peer->pathless_since;

	if (since)
		return peer->station->now - since;
	for_each_path (path, peer) {
		if (path_in_use(path))
			since = MAX(since, silent_since(path));
	}
	/* While those are silent the spare candidates are tried, and one may have answered. */
	for_each_path (path, peer) {
		if (path->passed && !path->misrouted && path->answered_stamp > since)
			since = MAX(since, silent_since(path));
	}
	return MAX(peer->station->now - since, 0);
}

static int how_telling(const struct path *path)
{
	static const int by_result[PROBE_RESULT_COUNT] = {
		[PROBE_UNREACHABLE] = 1,
		[PROBE_TIMEOUT] = 2,
		[PROBE_WRONG_SERVICE] = 3,
		[PROBE_WRONG_INTERFACE] = 4,
		[PROBE_SIZE_LIMITED] = 5,
		[PROBE_VERSION_MISMATCH] = 6,
		[PROBE_OK] = 7,
	};
	int by_state = path_in_use(path) ? 2 : path->state == PATH_DOWN;

	return by_state * 1000 + (path->route.kind == ROUTE_DIRECT) * 100 +
	       by_result[path->result] * 10 + (path->remote == path->rail->index);
}

struct path *peer_telling_path(const struct peer *peer, unsigned local)
{
	struct path *best = peer_path(peer, local, 0);

	for (unsigned remote = 1; remote < peer->rail_count; remote++) {
		struct path *path = peer_path(peer, local, remote);

		if (how_telling(path) > how_telling(best))
			best = path;
	}
	return best;
}

uint8_t peer_describe_paths(const struct peer *peer, struct path_note notes[DEVICE_RAILS_MAX])
{
	for (unsigned local = 0; local < peer->station->rail_count; local++)
		notes[local] = path_describe(peer_telling_path(peer, local));
	return peer->station->rail_count;
}
