/* One end of a connection, or a listener. */
#pragma once

#include "nccl_abi.h"
#include "plugin/transfer/hub.h"

enum {
	CONNS_MAX = 1 << 16,
	GROUP_MAX = 8,
	SENDS_IN_FLIGHT = NCCL_RECEIVES_IN_FLIGHT * GROUP_MAX,
	TRANSFER_BYTES_MAX = GIB,
	EAGER_BYTES_MAX = 4 * KIB,
	EAGER_CREDITS = 32, /* eager messages that may be ahead of their receives */
};

/* What the time is being spent on. */
enum phase { PHASE_IDLE, PHASE_PEER, PHASE_WIRE };

struct sender {
	struct list offers; /* advertised buffers that no send has taken */
	struct list ahead;  /* the tags of eager messages whose buffers are not yet advertised */
	uint32_t offer_count;
	uint32_t ahead_count;
	uint32_t unlanded;   /* stripes of its sends */
	uint32_t advertised; /* the number of the next buffer */
	bool peer_has_gpu;   /* so a message with any bytes must see its buffer first */
	bool peer_quiet;     /* it advertises nothing unless asked */
	bool refused_from_gpu;
	bool refused; /* the last isend was, for want of a buffer */
	int32_t refused_tag;
	uint32_t refused_bytes;
	uint64_t keys[DEVICE_RAILS_MAX];
};

struct receiver {
	struct list slots; /* buffers not yet filled, in posting order */
	struct list held;  /* eager messages that came before their receives */
	uint32_t held_count;
	uint32_t filling;    /* slots in which a stripe has landed */
	uint64_t keys_known; /* the number of the region whose keys the sender has */
	uint32_t told;	     /* the number of the first buffer that the sender has not heard of */
	uint32_t untold;     /* buffers from that one on that eager messages have filled */
	uint32_t eager_run;  /* messages in a row that were eager, and had `run_tag` */
	int32_t run_tag;
	bool quiet; /* advertisements are kept back */

	/* For a GPU that needs flushes. */
	uint32_t gpu_rails; /* a bit for each with a write that no flush has covered */
	uint32_t gpu_writes[DEVICE_RAILS_MAX];
};

struct listener {
	struct list arrivals; /* connections not yet handed out */
	uint32_t nonce;
	bool polled; /* the last accept found nothing */
};

struct conn {
	struct hub *hub;
	struct partner *partner; /* NULL for a listener */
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
		struct list link;	  /* among the partner's */
		struct list arrival;	  /* among the listener's */
		uint32_t listener, nonce; /* from the handle */
		uint32_t mark;		  /* in the stream, of our half */
		bool answered;
	} handshake;

	uint64_t id;
	int64_t stage_since;
	bool handed_out;
	bool close_sent;
	enum wait_reason last_wait; /* as it failed */
	int64_t warned_at;	    /* of being stuck */
	struct list registrations;
	struct list hub_link;
	struct list partner_link;
};

static inline struct peer *conn_peer(const struct conn *conn)
{
	return conn->partner->peer;
}

static inline int64_t conn_now(const struct conn *conn)
{
	return conn->hub->station.now;
}

/* Stands for it on the wire: its index, and enough of a generation to spot late records. */
static inline uint32_t conn_reference(const struct conn *conn)
{
	return (uint32_t)pool_tag(conn)->generation << 16 | pool_tag(conn)->index;
}

/* A listener if there is no peer. Warns if it fails. */
struct conn *conn_create(struct hub *hub, struct peer *peer, enum direction direction, uint64_t id);
/* NULL if it has been closed. */
struct conn *conn_find(const struct hub *hub, uint32_t reference);

/* The one way to change a stage: checks the move, restarts its clock and tells every observer. */
void conn_enter(struct conn *conn, enum stage next);

/* Ends its work, tells the peer, and logs once. The error is then all that the caller gets. */
__attribute__((cold)) void conn_fail(struct conn *conn, enum failure failure, const char *format,
				     ...) __attribute__((format(printf, 3, 4)));
enum nccl_result conn_error(const struct conn *conn);

/* Frees it. `told` is the reason that the peer gets. Follow with hub_flush(). */
void conn_close(struct conn *conn, enum failure told);

void conn_send_close(struct peer *peer, uint32_t reference, uint64_t id, enum direction theirs,
		     enum failure told);

/* "send connection 0x1f of communicator 0x2e to rank 3 on node7" */
void line_add_conn(struct line *line, const struct conn *conn);

/* Books the time of its last phase, and begins another. */
void conn_change_phase(struct conn *conn, enum phase next);

static inline void conn_set_phase(struct conn *conn, enum phase phase)
{
	if (phase != conn->phase)
		conn_change_phase(conn, phase);
}
