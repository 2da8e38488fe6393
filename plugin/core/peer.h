/* A worker of another process, and all that the connections to it share. */
#pragma once

#include "plugin/core/worker.h"
#include "plugin/health/state.h"
#include "plugin/topology/route.h"

/* Which probe comes next. A loss leads to STEP_REDIAL, and on a new path then to STEP_GREET. */
enum probe_step {
	STEP_GREET,  /* a small one, to begin with */
	STEP_REDIAL, /* a small one over a new connection, since TCP backs off on the old one */
	STEP_PROVE,  /* after either of those, a full-size one */
	STEP_WATCH,  /* small ones, from then on */
};

/* How many of a path's ends are standbys. Data takes the first tier that works. */
enum tier { TIER_OWN, TIER_MIXED, TIER_STANDBY, TIER_COUNT };

/* One of our rails paired with one of a peer's. */
struct path {
	struct peer *peer;
	struct rail *rail;
	uint8_t remote;		 /* the peer's rail */
	destination destination; /* of its messages; resolved at first use */
	enum endpoint endpoint;	 /* that sends them */
	struct health health;

	/* health/carriers.c */
	struct path *next_carrier;
	bool in_reserve; /* a tier before its own carries the data */
	uint64_t acked_bytes;
	struct meter delivered; /* of those */

	/* protocol/write.c */
	struct load load;
	int64_t credit, credit_at; /* a borrowed one's time to be busy; see protocol/schedule.c */
	uint32_t stripe_bytes;	   /* of the latest stripe */
	destination target;	   /* resolved at first use in each epoch */
	destination written;	   /* the target of the latest stripe */
	struct backoff write_backoff;
	uint32_t posted;     /* those of its stripes that the transport holds */
	bool is_full;	     /* the transport takes no more until it gives one of them back */
	bool writes_failed;  /* in this epoch */
	bool revoke_due;     /* health has given up on its stripes */
	bool disconnect_due; /* the transport is to give back those that it holds */

	/* health/probe.c and its neighbours. */
	struct {
		enum probe_result result;
		struct route route;
		bool misrouted; /* at either end */
		enum probe_step step;
		bool redialled;
		int64_t due_at;
		int64_t pause; /* between the attempts of an unused candidate */
		struct attempt {
			bool open;
			bool unposted; /* its probe is to be posted, or posted again */
			bool reached;  /* the peer's kernel has accepted a connection */
			uint8_t flags; /* enum message_flag */
			enum probe_step step;
			int64_t began;
			int64_t stamp; /* when it was first posted; 0 until then */
			int64_t posted_at;
			struct backoff backoff;
		} attempt;
		struct owed_reply {
			int64_t expires; /* 0 when none is owed */
			int64_t stamp;
			uint8_t flags;
			enum endpoint endpoint; /* the probe's */
			struct backoff backoff;
		} reply;
		bool primary_heard; /* since the last reply */
		struct list link;
	} probe;

	/* The report of its latest failover: health/nic_evidence.c and protocol/nic_query.c. */
	struct {
		enum { EVIDENCE_NONE, EVIDENCE_READING, EVIDENCE_ASKED } step;
		int64_t since;
	} evidence;

	/* What operators see. health/pairing.c derives it. */
	enum path_state state;
	int64_t state_since;
};

enum { PACKET_BYTES = MESSAGE_BYTES_ASSURED };

struct packet {
	struct list link;
	struct rail *rail; /* that last carried it; NULL while it can still grow */
	uint32_t size;
	uint32_t payload_bytes; /* of its eager messages */
	uint32_t payload_messages;
	struct header header;
	uint8_t controls[PACKET_BYTES - sizeof(struct header)];
};

/* The control channel, which protocol/channel.h explains. */
struct channel {
	struct list packets;   /* not yet acknowledged, oldest first */
	struct packet *unsent; /* the first of them that is still to be posted */
	struct path *path;     /* NULL while none is usable */
	uint32_t next;
	uint32_t acked;	   /* the oldest of `packets` */
	uint32_t acks_end; /* packets before this hold acks that the peer's sends wait for */
	bool holds_acks;
	bool restart;	     /* all of `packets` is to be sent again */
	int64_t acked_at;    /* when the oldest began to wait, on whatever path */
	int64_t moved_at;    /* or when it was last sent again */
	int64_t delay_until; /* `unsent` is in no hurry before then; each new message sets it */
	bool delay_expired;  /* since protocol/ack.c last looked */
	struct backoff backoff;
	struct list sending;

	uint32_t expected;
	uint32_t unacknowledged; /* packets received since the peer was last told */
	bool ack_now;
	int64_t behind_since; /* when its probes first told of a packet that has not come; or 0 */
	struct path *arrival; /* of the latest packet */
	struct list early;    /* packets that overtook `expected` */
	struct list owing;
};

struct peer {
	uint64_t id; /* first, because lookups pass a bare id for a peer */
	struct worker *worker;
	struct channel channel;
	uint8_t rail_count;
	uint8_t standby_count; /* the last so many of its rails */
	uint16_t path_count;

	/* The paths that take our stripes now: health/carriers.c. */
	struct path *carriers;
	bool starved; /* the next stripe's memory is out of the reach of every path that works */
	double peak_rate; /* the most that any path to it has delivered for a reading's time */
	struct trial {
		int64_t slowed_at; /* 0 unless our own paths deliver far less than they once did */
		int64_t until;	   /* 0 unless standbys are being measured against them */
		int64_t next_at;
		int64_t pause;
	} trial;
	uint16_t intakes[DEVICE_RAILS_MAX]; /* of its rails, as their replies last told */
	uint32_t links_down;		    /* a bit for each rail that it has said so of */
	uint32_t nic_queries;		    /* a bit for each of ours whose counters it waits for */

	/* Our writes to it: protocol/write.c. */
	struct list writes;	   /* those that are not yet all cut into stripes */
	struct list ready;	   /* stripes to post, or to post again */
	struct list parked;	   /* those of paused connections */
	struct list flight;	   /* stripes posted, oldest first */
	uint64_t backlog;	   /* the bytes of all four */
	int64_t progress_at;	   /* when the backlog began, or a stripe was last acked */
	int64_t large_progress_at; /* the same, of stripes larger than a packet */
	struct list writing;
	struct list refused;

	/* Our acks of its sends: protocol/ack.c. */
	struct ack_batch {
		int64_t arrived_at;
		int64_t gap;	  /* between stripes, on average */
		int64_t next_by;  /* when another is overdue */
		int64_t first_at; /* of the acks that wait */
		uint32_t waiting;
		uint32_t number;
		bool awaits_answer; /* the latest is of an eager message, and waits for a send */
		uint32_t prompt;    /* so many more leave at once */
		uint32_t penalty;
	} acks;

	/* Epochs: protocol/revoke.c. */
	bool knows_targets;	  /* our present ones */
	uint32_t epoch_mark;	  /* in the channel, as of our latest epoch */
	uint32_t revokes_granted; /* a bit for each of our rails whose epoch it has just ended */
	uint32_t writers_told; /* a bit for each of our rails whose writer it has been told of, */
	uint32_t writer_marks[DEVICE_RAILS_MAX]; /* and where in the channel */
	struct target {
		struct address address; /* none before it is announced, or once it is revoked */
		uint32_t epoch;
		bool missing; /* the peer has announced that it has none */
	} targets[DEVICE_RAILS_MAX];
	/* The same, where the transport revokes by peer. */
	struct own_target own_targets[DEVICE_RAILS_MAX];
	uint32_t revokes_due; /* a bit for each */
	struct list revoking;
	bool released; /* the transport holds nothing for it */

	struct list conns;
	struct list handshakes; /* those of them that are not yet connected */
	unsigned waits;		/* those of them with a handshake or a request pending */
	enum failure fate;	/* why it will not be heard from again, if that is known */
	bool seemed_lost;	/* as of the last check of deadlines */
	struct list changed;

	/* Its probing. A peer that nobody needs is asleep, and is not probed. */
	struct list awake;
	struct list alert;
	int64_t woke_at;
	int64_t wanted_until;
	int64_t check_at;
	bool relaxed; /* nothing waits for it, so it is probed less often */
	bool hurried; /* something is late, so it is probed more often */
	bool pairing_due;
	int64_t wished_interval; /* between the probes that it gets while it is relaxed */
	unsigned watched_paths;
	int64_t replied_at;	/* to any probe; 0 until it has, and so has our introduction */
	int64_t heard_stamp;	/* of the latest probe that it answered on a proven path */
	int64_t pathless_since; /* 0 while a path is in use */
	int64_t excused_until;	/* after a silence, no path is blamed for being the last one back */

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
#define for_each_carrier(item, peer) \
	for (struct path *item = (peer)->carriers; item; item = item->next_carrier)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline struct path *peer_path(const struct peer *peer, unsigned local, unsigned remote)
{
	return (struct path *)&peer->paths[local * peer->rail_count + remote];
}

struct peer *peer_find(struct worker *worker, uint64_t id);
/* Finds or adds it, and learns what is new. NULL without memory, or if it contradicts itself. */
struct peer *peer_meet(struct worker *worker, const struct introduction *introduction);
/* Where addresses can change, takes this for the present one of its rail. */
void peer_move_rail(struct peer *peer, unsigned remote, const struct address *address);
/* It must have no connections. */
void peer_free(struct peer *peer);

/* Has it probed, if it was asleep, and for a while even with no connection. */
void peer_wake(struct peer *peer);
/* Has its paths looked at in the next poll. */
void peer_want_check(struct peer *peer);

/* Has it looked at in the next keepalive. */
static inline void peer_alert(struct peer *peer)
{
	list_join(&peer->worker->alert, &peer->alert);
}

/* Has its control channel, its handshakes and its stripes brought in line with its paths. */
static inline void peer_note_change(struct peer *peer)
{
	list_join(&peer->worker->changed, &peer->changed);
}

static inline bool peer_is_awake(const struct peer *peer)
{
	return !list_empty(&peer->awake);
}

static inline bool peer_has_conns(const struct peer *peer)
{
	return !list_empty(&peer->conns);
}

static inline bool channel_busy(const struct channel *channel)
{
	return !list_empty(&channel->packets);
}

/* How long it has answered no probe on any path in use, or has had no such path. */
int64_t peer_silence(const struct peer *peer);
/* How long a control message to it or from it has been on its way. */
int64_t peer_channel_stall(const struct peer *peer);

/* The path of this local rail that says most about it. */
struct path *peer_telling_path(const struct peer *peer, unsigned local);
/* Describes that path for each local rail, and returns how many. */
uint8_t peer_describe_paths(const struct peer *peer, struct path_note notes[DEVICE_RAILS_MAX]);

static inline bool path_in_use(const struct path *path)
{
	return health_in_use(&path->health);
}

static inline bool path_takes_work(const struct path *path)
{
	return path->health.state == HEALTH_ACTIVE && !path->health.probation;
}

static inline enum rail_role peer_role(const struct peer *peer, unsigned remote)
{
	return remote + peer->standby_count < peer->rail_count ? ROLE_OWN : ROLE_STANDBY;
}

static inline enum tier path_tier(const struct path *path)
{
	return (enum tier)((path->rail->role == ROLE_STANDBY) +
			   (peer_role(path->peer, path->remote) == ROLE_STANDBY));
}

/* The path from this rail to the peer's in the same role and position, or NULL. */
struct path *peer_like_path(const struct peer *peer, unsigned local);

struct path_note path_describe(const struct path *path);
void path_find_route(struct path *path);
/* One of its two addresses is new, so what was found out about the old one no longer holds. */
void path_start_over(struct path *path);
/* Has the transport look afresh for its way, if it keeps one. */
void path_reroute(struct path *path);
/* Returns 0 if its address cannot be resolved. */
destination path_destination(struct path *path);
/* Fills in the header's rail and channel numbers. Returns false if it must be tried again. */
bool path_send(struct path *path, enum endpoint role, struct header *message, size_t size);
/* The same, for a header alone. */
bool path_send_ack(struct path *path, enum endpoint role, uint8_t flags);
