/* Another station, and all that its connections share: the paths and the stream. */
#pragma once

#include "plugin/rail/path.h"
#include "plugin/rail/stream.h"

struct peer {
	uint64_t id; /* first, because lookups pass a bare id for a peer */
	struct station *station;
	struct partner *partner; /* for the layer above */
	struct stream stream;
	uint32_t stripes; /* in flight on all its paths */
	uint8_t rail_count;
	uint16_t path_count;

	unsigned users;		 /* connections */
	unsigned waits;		 /* those of them with a handshake or a request pending */
	bool relaxed;		 /* there were none, so it is probed and looked at less often */
	int64_t wished_interval; /* between the probes that it gets while it is relaxed */
	enum failure fate;	 /* why it will not be heard from again, if that is known */
	struct list awake;	 /* a peer that nobody needs sleeps, and is not probed */
	struct list alert;
	int64_t woke_at;
	int64_t wanted_until;

	bool answered;		/* so it has our introduction */
	int64_t heard_stamp;	/* of the latest probe that it answered on a proven path */
	int64_t pathless_since; /* 0 while a path is in use */
	int64_t grace_until;	/* after a silence, no path is blamed for being the last one back */
	bool pairing_due;
	int64_t check_at;
	int64_t knock_at;
	unsigned watched_paths;

	struct list link;
	uint64_t token;
	struct identity identity;
	struct peer_rail rails[DEVICE_RAILS_MAX];
	struct path paths[]; /* by local rail, and then by the peer's */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): takes a name */
#define for_each_path(item, peer) \
	for (struct path *item = (struct path *)(peer)->paths; \
	     item < (peer)->paths + (peer)->path_count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline struct path *peer_path(const struct peer *peer, unsigned local, unsigned remote)
{
	return (struct path *)&peer->paths[local * peer->rail_count + remote];
}

struct peer *peer_find(struct station *station, uint64_t id);
/* Finds or adds it, and learns what is new. NULL for want of memory, or if it contradicts itself.
 */
struct peer *peer_meet(struct station *station, const struct introduction *introduction);
void peers_free(struct station *station);

/* Has it probed, if it was asleep, and for a while even with no connection. */
void peer_wake(struct peer *peer);
void peer_hold(struct peer *peer);
void peer_release(struct peer *peer);
/* Has it looked at in the next upkeep. */
static inline void peer_alert(struct peer *peer)
{
	list_join(&peer->station->alert, &peer->alert);
}

/* Counts a connection's wait for it in (1) or out (-1). */
static inline void peer_count_wait(struct peer *peer, int change)
{
	peer->waits += (unsigned)change;
	peer_alert(peer);
}

/* Has its paths looked at in the next poll. */
void peer_want_check(struct peer *peer);

/* How long it has answered no probe on any path in use, or has had no such path. */
int64_t peer_silence(const struct peer *peer);
/* The path of this local rail that says most about it. */
struct path *peer_telling_path(const struct peer *peer, unsigned local);
/* Describes that path for each local rail, and returns how many. */
uint8_t peer_describe_paths(const struct peer *peer, struct path_note notes[DEVICE_RAILS_MAX]);
