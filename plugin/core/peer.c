#include "plugin/core/peer.h"

#include <search.h>
#include <stdlib.h>

#include "order.h"

/* Long enough for one that has probed us to go on and ask for a connection. */
#define WANTED_FOR (2 * NS_PER_S)
/* Just short of the wrap, so that every job and test crosses it, and not only the longest. */
#define FIRST_SEQUENCE (UINT32_MAX - 31)

static int compare_ids(const void *left, const void *right)
{
	return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

struct peer *peer_find(struct worker *worker, uint64_t id)
{
	if (worker->last_heard && worker->last_heard->id == id)
		return worker->last_heard;

	struct peer **found = tfind(&id, &worker->peers_by_id, compare_ids);

	return found ? worker->last_heard = *found : NULL;
}

/* Its places in the worker's lists. */
#define PEER_LINKS(peer) \
	&(peer)->channel.sending, &(peer)->channel.owing, &(peer)->writing, &(peer)->refused, \
		&(peer)->changed, &(peer)->awake, &(peer)->alert, &(peer)->revoking, &(peer)->link

static void init_parts(struct peer *peer)
{
	struct channel *channel = &peer->channel;
	struct list *lists[] = {PEER_LINKS(peer), &channel->packets, &channel->early,
				&peer->writes,	  &peer->ready,	     &peer->flight,
				&peer->parked,	  &peer->conns,	     &peer->handshakes};

	for (size_t i = 0; i < COUNT_OF(lists); i++)
		list_init(lists[i]);
	channel->next = channel->acked = channel->expected = FIRST_SEQUENCE;
	for_each_path (path, peer) {
		ptrdiff_t index = path - peer->paths;

		path->peer = peer;
		path->rail = &peer->worker->rails[index / peer->rail_count];
		path->remote = (uint8_t)(index % peer->rail_count);
		path->probe.route.kind = ROUTE_NONE;
		path->state_since = peer->worker->now;
		list_init(&path->probe.link);
	}
}

static struct peer *add_peer(struct worker *worker, const struct introduction *introduction)
{
	uint16_t path_count = (uint16_t)(worker->rail_count * introduction->rail_count);
	struct peer *peer = calloc(1, sizeof(*peer) + path_count * sizeof(struct path));

	if (!peer)
		return NULL;
	peer->id = introduction->worker;
	if (!tsearch(peer, &worker->peers_by_id, compare_ids)) {
		free(peer);
		return NULL;
	}
	peer->worker = worker;
	peer->token = introduction->token;
	peer->rail_count = introduction->rail_count;
	peer->path_count = path_count;
	init_parts(peer);
	list_append(&worker->peers, &peer->link);
	return peer;
}

void peer_move_rail(struct peer *peer, unsigned remote, const struct address *address)
{
	struct address *known = &peer->rails[remote].address;

	if ((known->size && !peer->worker->caps->addresses_change) || !address->size ||
	    !memcmp(known->bytes, address->bytes, sizeof(known->bytes)))
		return;
	*known = *address;
	for_each_rail (rail, peer->worker)
		path_start_over(peer_path(peer, rail->index, remote));
	peer_want_check(peer);
}

static void learn_rail(struct peer *peer, unsigned remote, const struct peer_rail *told)
{
	struct peer_rail *known = &peer->rails[remote];

	if (*told->name)
		memcpy(known->name, told->name, sizeof(known->name));
	/* One that is awake says so when it moves, and a handle may be older than that word. */
	if (known->address.size && !peer_is_awake(peer))
		peer_move_rail(peer, remote, &told->address);
	if (known->address.size || !told->address.size)
		return;
	known->address = told->address;
	for_each_rail (rail, peer->worker)
		path_find_route(peer_path(peer, rail->index, remote));
	peer_want_check(peer);
}

/* A handle does not tell, and until the peer does, it is taken for a host like this one. */
static uint8_t standbys_of(const struct worker *worker, const struct introduction *introduction)
{
	if (introduction->identity.pid)
		return introduction->standby_count;
	return introduction->rail_count == worker->rail_count ? worker->self.standby_count : 0;
}

struct peer *peer_meet(struct worker *worker, const struct introduction *introduction)
{
	struct peer *peer = peer_find(worker, introduction->worker);

	assert_locked(worker);
	if (!peer)
		peer = add_peer(worker, introduction);
	if (!peer || peer->token != introduction->token ||
	    peer->rail_count != introduction->rail_count)
		return NULL;
	/* A handle has no room for the process id, nor always for the whole name of the host. */
	if (!peer->identity.pid) {
		peer->identity = introduction->identity;
		peer->standby_count = standbys_of(worker, introduction);
	}
	for (unsigned remote = 0; remote < peer->rail_count; remote++)
		learn_rail(peer, remote, &introduction->rails[remote]);
	return peer;
}

void peer_free(struct peer *peer)
{
	struct worker *worker = peer->worker;
	struct list *links[] = {PEER_LINKS(peer)};

	assert(!peer_has_conns(peer) && !peer->backlog);
	for (size_t i = 0; i < COUNT_OF(links); i++)
		list_remove(links[i]);
	for_each_path (path, peer)
		list_remove(&path->probe.link);
	list_for_each (packet, &peer->channel.packets, struct packet, link)
		pool_put(&worker->packets, packet);
	list_for_each (packet, &peer->channel.early, struct packet, link)
		pool_put(&worker->packets, packet);
	tdelete(peer, &worker->peers_by_id, compare_ids);
	worker->last_heard = NULL;
	free(peer);
}

void peer_want_check(struct peer *peer)
{
	peer->check_at = peer->worker->keepalive_at = 0;
	peer->worker->lively = true;
	peer_alert(peer);
}

void peer_wake(struct peer *peer)
{
	struct worker *worker = peer->worker;

	peer->wanted_until = worker->now + WANTED_FOR;
	if (peer_is_awake(peer))
		return;
	list_append(&worker->awake, &peer->awake);
	peer->released = false;
	/* Whatever refused our last connections may have been a firewall. */
	if (peer->fate == FAILURE_PEER_LOST)
		peer->fate = FAILURE_NONE;
	peer->woke_at = peer->pathless_since = worker->now;
	for_each_path (path, peer) {
		health_peer_woke(&path->health);
		path->probe.pause = 0;
		path->probe.attempt.open = false;
		if (path_in_use(path))
			peer->pathless_since = 0;
	}
	peer->channel.restart = true;
	peer_note_change(peer);
	peer_want_check(peer);
}

/* NEVER if it has left nothing unanswered. An acked stripe is an answer too. */
static int64_t silent_since(const struct health *health)
{
	return health->unanswered_since ? MAX(health->unanswered_since, health->acked_at) : NEVER;
}

int64_t peer_silence(const struct peer *peer)
{
	int64_t since = peer->pathless_since;

	if (since)
		return peer->worker->now - since;
	for_each_path (path, peer) {
		if (path_in_use(path))
			since = MAX(since, silent_since(&path->health));
	}
	/* While those are silent the other candidates are tried, and one may have answered. */
	for_each_path (path, peer) {
		if (health_passed(&path->health) && !path->probe.misrouted &&
		    path->health.answered_stamp > since)
			since = MAX(since, silent_since(&path->health));
	}
	return MAX(peer->worker->now - since, 0);
}

int64_t peer_channel_stall(const struct peer *peer)
{
	const struct channel *channel = &peer->channel;
	int64_t now = peer->worker->now;

	return MAX(channel_busy(channel) ? now - channel->acked_at : 0,
		   channel->behind_since ? now - channel->behind_since : 0);
}

struct path *peer_like_path(const struct peer *peer, unsigned local)
{
	const struct worker *worker = peer->worker;
	enum rail_role role = worker->rails[local].role;
	unsigned remote = role == ROLE_OWN ? local
					   : local - worker->device->rail_count + peer->rail_count -
						     peer->standby_count;

	return remote < peer->rail_count && peer_role(peer, remote) == role
		       ? peer_path(peer, local, remote)
		       : NULL;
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
		[PROBE_LINK_LAYER_MISMATCH] = 6,
		[PROBE_PARTITION_MISMATCH] = 6,
		[PROBE_GID_FAMILY_MISMATCH] = 6,
		[PROBE_ROCE_VERSION_MISMATCH] = 6,
		[PROBE_OK] = 7,
	};
	int by_state = path_in_use(path) ? 2 : path->state == PATH_DOWN;

	return by_state * 1000 + (path_in_use(path) && !path->in_reserve) * 200 +
	       (path->probe.route.kind == ROUTE_DIRECT) * 100 + by_result[path->probe.result] * 10 +
	       (path == peer_like_path(path->peer, path->rail->index));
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
	for (unsigned local = 0; local < peer->worker->rail_count; local++)
		notes[local] = path_describe(peer_telling_path(peer, local));
	return peer->worker->rail_count;
}
