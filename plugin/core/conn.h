/* One end of a connection, or a listener. */
#pragma once

#include "plugin/core/peer.h"

enum {
	CONNS_MAX = 1 << 16, /* for each communicator and device */
	CONN_INDEX_BITS = 20,
	WORKER_CONNS_MAX = 1 << CONN_INDEX_BITS,
	MAX_RECVS = 8, /* buffers in one irecv */
	SENDS_IN_FLIGHT = NCCL_RECEIVES_IN_FLIGHT * MAX_RECVS,
	TRANSFER_BYTES_MAX = GIB,
	EAGER_BYTES_MAX = 4 * KIB,
	EAGER_CREDITS = 32, /* eager messages that may be ahead of their receives */
};

/* What the time is being spent on. */
enum phase { PHASE_IDLE, PHASE_PEER, PHASE_WIRE };

struct sender {
	struct list cts;	/* receive buffers that no send has taken */
	struct list ahead;	/* the tags of eager messages whose buffers have had no CTS yet */
	struct list unacked;	/* requests whose EAGER or SIZE has yet to be acked, oldest first */
	uint32_t unacked_parts; /* those messages, and stripes */
	uint32_t cts_count;
	uint32_t ahead_count;
	uint32_t next_buffer; /* the number of the one that the next CTS is for */
	bool peer_has_gpu;    /* so a message with any bytes must see its CTS first */
	bool paused_by_peer;
	/* The last isend, if it had to wait for a CTS. */
	struct blocked_send {
		bool waits;
		bool from_gpu;
		int32_t tag;
		uint32_t size;
	} blocked;
	uint64_t keys[DEVICE_RAILS_MAX];
};

struct receiver {
	struct list buffers;	/* not yet filled, in posting order */
	struct list unexpected; /* eager messages that came before their receives */
	uint32_t unexpected_count;
	/* As its last message said, so that the wait for the next is the wire's. */
	bool sender_is_prompt;
	uint32_t filling;		  /* buffers in which a stripe has arrived */
	uint32_t ack_batch, acks_waiting; /* the peer's latest with acks of ours, and how many */
	uint64_t keys_known;		  /* the number of the region whose keys the sender has */
	uint32_t gpu_rails; /* a bit for each rail with a write that no flush has covered */
	uint32_t gpu_writes[DEVICE_RAILS_MAX];
};

struct listener {
	struct list arrivals; /* connections not yet handed out */
	uint32_t nonce;
	bool polled; /* the last accept found nothing */
};

struct conn {
	struct worker *worker;
	struct comm *comm;
	struct peer *peer; /* NULL for a listener */
	enum stage stage;
	enum direction direction;
	enum failure failure;
	enum failure peer_gone; /* harmless until there is work that needs the peer */
	uint32_t peer_reference;

	struct list requests; /* not yet collected, oldest first */
	uint32_t request_count;
	uint32_t unfinished;
	uint32_t messages;
	int64_t called_at;
	int64_t progress_at; /* when its present wait began */
	enum phase phase;
	int64_t phase_since;
	union {
		struct sender sender;
		struct receiver receiver;
		struct listener listener;
	};

	struct {
		struct list link;	  /* among the peer's */
		struct list arrival;	  /* among the listener's */
		uint32_t listener, nonce; /* from the handle */
		uint32_t mark;		  /* in the channel, of our half */
		bool answered;
	} handshake;

	uint64_t id;
	int64_t stage_since;
	bool handed_out;
	bool paused;		    /* by this end; see protocol/pause.c */
	bool known_to_peer;	    /* so it must be told of a close */
	enum wait_reason last_wait; /* as it failed */
	int64_t warned_at;	    /* of being stuck */
	struct list registrations;
	struct binding *binding;
	struct list binding_link;
	struct list peer_link;
	struct list failed_link;
};

static inline int64_t conn_now(const struct conn *conn)
{
	return conn->worker->now;
}

/* Stands for it on the wire: its index, and enough of a generation to spot late messages. */
static inline uint32_t conn_reference(const struct conn *conn)
{
	return (uint32_t)pool_tag(conn)->generation << CONN_INDEX_BITS | pool_tag(conn)->index;
}

/* A listener if there is no peer. Warns if it fails. */
struct conn *conn_create(struct binding *binding, struct peer *peer, enum direction direction,
			 uint64_t id);
/* For protocol/close.c, once nothing else refers to it. */
void conn_destroy(struct conn *conn);
/* NULL if it has been closed. */
struct conn *conn_find(const struct worker *worker, uint32_t reference);

/* The one way to change a stage: checks the move, restarts its clock and tells every observer. */
void conn_enter(struct conn *conn, enum stage next);

/* Logs once, and has its work cancelled before the call returns to NCCL. The error then sticks. */
__attribute__((cold)) void conn_fail(struct conn *conn, enum failure failure, const char *format,
				     ...) __attribute__((format(printf, 3, 4)));
/* For the reason in `peer_gone`. */
__attribute__((cold)) void conn_fail_for_peer(struct conn *conn);
__attribute__((cold)) enum nccl_result failure_result(enum failure failure);

static inline enum nccl_result conn_error(const struct conn *conn)
{
	return conn->failure ? failure_result(conn->failure) : NCCL_OK;
}

/* Books the time of its last phase, and begins another. */
void conn_change_phase(struct conn *conn, enum phase next);
/* Books as much of the present phase as is certain, since a wait that never ends must show too. */
void conn_book_wait(struct conn *conn);
/*
 * Only its sender knows whether a message was late or slow. This holds for
 * the wait under way too.
 */
__attribute__((cold)) void receiver_judge_sender(struct conn *conn, bool prompt);

static inline void conn_set_phase(struct conn *conn, enum phase phase)
{
	if (phase != conn->phase)
		conn_change_phase(conn, phase);
}

static inline void sender_update_phase(struct conn *conn)
{
	enum phase waiting = conn->sender.blocked.waits ? PHASE_PEER : PHASE_IDLE;

	conn_set_phase(conn, conn->unfinished ? PHASE_WIRE : waiting);
}

/* "send connection 0x1f of communicator 0x2e to rank 3 on node7" */
void line_add_conn(struct line *line, const struct conn *conn);

/* A path serves several communicators. Its events name that of the peer's oldest connection. */
uint64_t peer_comm_id(const struct peer *peer);

/* wait.c gives every wait a name, an age and a peer. */

/* WAIT_NONE for one that is idle. For one that has failed, what it last waited for. */
enum wait_reason conn_wait_reason(const struct conn *conn);
int64_t conn_wait_age(const struct conn *conn, enum wait_reason reason);
/* Whether a wait of that age is listed in the state file. */
bool wait_is_listed(int64_t age);
/* Before it fails or, with FAILURE_NONE, is closed: has the state file keep the present waits. */
void conn_note_loss(const struct conn *conn, enum failure failure);
bool conn_is_stuck(const struct conn *conn, int64_t age);
void conn_describe_wait(const struct conn *conn, enum wait_reason reason, struct wait *wait);
