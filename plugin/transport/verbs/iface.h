/*
 * One worker's use of one port, shared by this back end's files.
 * docs/internals/architecture.md has the picture.
 *
 * A datagram queue pair carries probes, and sets up connections. A connection is a pair of reliable
 * queue pairs that carries either messages or writes, one way. The end that sends dials it, and
 * either end gives it up alone, by destroying its queue pair.
 */
#pragma once

#include "plugin/transport/transport.h"
#include "plugin/transport/verbs/port.h"
#include "plugin/util/pool.h"

enum {
	GRH_BYTES = 40, /* precede each datagram that arrives */
	MTU_BYTES_MAX = 4096,

	/* With the queues themselves, these come to less than 4 MiB of pinned memory. */
	DATAGRAM_RECEIVES = 256,
	DATAGRAM_SENDS = 64,
	MESSAGE_RECEIVES = 127,
	MESSAGE_SENDS = 128,
	IMMEDIATE_RECEIVES = 2047,
	RECEIVES_PER_POST = 32, /* of those */

	/*
	 * Work requests in the send queue of one connection, and all writes together. mlx5 takes
	 * 256 bytes for each, so 16 fill a page, and a peer's four queue pairs pin 16 KiB.
	 */
	MESSAGE_DEPTH = 16,
	WRITE_DEPTH = 16,
	WRITE_BUDGET = 448,
	SENDS_MAX =
		DATAGRAM_SENDS + MESSAGE_SENDS + WRITE_BUDGET + WRITE_DEPTH, /* the last: reads */

	/* What can be posted counts twice where a queue pair may be replaced with some unread. */
	COMPLETIONS_MAX =
		2 * (DATAGRAM_RECEIVES + SENDS_MAX) + MESSAGE_RECEIVES + IMMEDIATE_RECEIVES,
};

/* A `wr_id`. Some NICs still deliver the completions of a queue pair that is gone. */
struct work_id {
	uint32_t index; /* of the buffer or the connection */
	uint16_t generation;
	uint16_t kind;
};

enum work_kind {
	WORK_DATAGRAM_SEND,
	WORK_DATAGRAM_RECEIVE,
	WORK_MESSAGE_RECEIVE,
	WORK_IMMEDIATE_RECEIVE,
	WORK_OUTBOUND, /* the oldest operation of a connection */
};

static inline uint64_t work_id(enum work_kind kind, uint32_t index, uint16_t generation)
{
	return index | (uint64_t)generation << 32 | (uint64_t)kind << 48;
}

static inline struct work_id work_id_unpack(uint64_t id)
{
	return (struct work_id){(uint32_t)id, (uint16_t)(id >> 32), (uint16_t)(id >> 48)};
}

enum traffic {
	TRAFFIC_MESSAGES,
	TRAFFIC_WRITES,
	TRAFFIC_READS, /* of our own memory, by a queue pair that is connected to itself */
};

struct connection {
	struct ibv_qp *qp;
	struct remote *remote; /* NULL for reads */
	enum traffic traffic;
	uint32_t target; /* that writes go to */
	uint8_t lane;	 /* among the path's connections for writes */
	bool inbound;
	bool ready;
	uint32_t first_psn;
	int64_t serial; /* the dialling end's clock when it began; names this attempt */
	int64_t since;	/* it was created or retired, or its oldest operation has been waiting */
	int64_t asked_at;
	struct list ops;  /* oldest first; an op's `kind` counts its work requests */
	unsigned posted;  /* work requests */
	struct list link; /* in its target, or in the iface's `busy` or `retired` */
};

static inline uint32_t send_depth(const struct connection *connection)
{
	if (connection->inbound)
		return 1;
	return connection->traffic == TRAFFIC_MESSAGES ? MESSAGE_DEPTH : WRITE_DEPTH;
}

/* An iface at the other end. It stays until ours closes, as an address vector's entry does. */
struct remote {
	struct verbs_address address; /* first, because lookups pass a bare address for a remote */
	struct verbs_iface *iface;
	struct ibv_ah *handle;
	struct resolution *resolution; /* of the handle, while that is under way */
	int64_t resolved_at;
	int64_t rests_until; /* after the kernel has refused something for it */
	struct connection *messages_out, *messages_in;
	uint8_t next_lane;
	struct connection *lanes[];
};

struct target {
	uint32_t id; /* first, as above */
	struct list inbound;
};

struct message_buffer {
	struct iface_op op;
	char *bytes;
};

/* The pinned part of an iface. */
struct buffers {
	char message_receives[MESSAGE_RECEIVES][MESSAGE_BYTES_ASSURED];
	char message_sends[MESSAGE_SENDS][MESSAGE_BYTES_ASSURED];
	char datagram_sends[DATAGRAM_SENDS][MTU_BYTES_MAX];
	char datagram_receives[DATAGRAM_RECEIVES][GRH_BYTES + MTU_BYTES_MAX];
	char scrap; /* that a flush reads into */
};

struct verbs_iface {
	struct iface base;
	struct verbs_nic *nic;
	struct port_state port; /* as of the address that the worker knows */
	struct ibv_cq *cq;
	/* Writes have their own, of empty receives, so that a burst of them takes no buffers. */
	struct ibv_srq *message_srq, *immediate_srq;
	unsigned immediates_taken;
	unsigned writes_posted; /* work requests, on all connections */

	struct buffers *buffers;
	struct memory_range buffer_range;
	struct iface_memory buffer_memory;
	uint32_t buffer_key;
	struct message_buffer message_buffers[MESSAGE_SENDS];
	struct list spare_buffers;
	unsigned spare_count;

	struct {
		struct ibv_qp *qp;
		uint32_t posted, completed; /* sends, whose buffers are used in turn */
		uint16_t generation;
		bool broken;
	} datagrams;

	struct pool connections, remotes;
	void *remotes_by_address, *targets_by_id;
	struct connection *reads;
	struct list busy;    /* outbound connections with messages on their way */
	struct list retired; /* inbound ones that are in the error state, oldest first */
	struct list resolutions;
	unsigned resolution_count;
};

static inline struct verbs_iface *verbs_iface(struct iface *iface)
{
	return (struct verbs_iface *)iface;
}

static inline struct ibv_sge buffer_entry(const struct verbs_iface *iface, void *bytes, size_t size)
{
	return (struct ibv_sge){(uintptr_t)bytes, (uint32_t)size, iface->buffer_key};
}

static inline struct verbs_address own_address(const struct verbs_iface *iface, uint32_t target)
{
	return (struct verbs_address){iface->port.address, iface->datagrams.qp->qp_num, target};
}

static inline enum ibv_mtu path_mtu(const struct verbs_iface *iface, const struct port_address *to)
{
	return (enum ibv_mtu)MIN(iface->port.address.mtu, to->mtu);
}

/* A destination names a remote, and below that a target. */
static inline destination destination_of(const struct remote *remote, uint32_t target)
{
	return (destination)(pool_tag(remote)->index + 1) << 32 | target;
}

static inline struct remote *remote_at(const struct verbs_iface *iface, destination to)
{
	return pool_at(&iface->remotes, (uint32_t)(to >> 32) - 1);
}

/* errors.c. Each counts the error, and tells the iface's owner in an operator's words. */
void verbs_report_call(struct verbs_iface *iface, const struct remote *remote, const char *doing,
		       int error);
void verbs_report_completion(struct verbs_iface *iface, const struct connection *outbound,
			     const struct ibv_wc *completion);
const char *verbs_error_text(int error);
void verbs_explain_error(struct line *line, const struct nic *nic, int error);

/* memory.c */
int verbs_register(struct iface *base, const struct memory_range *range,
		   struct iface_memory *memory);
void verbs_deregister(struct iface_memory *memory);
int buffers_open(struct verbs_iface *iface);
void buffers_close(struct verbs_iface *iface);
/* NULL unless a connection that holds so many may have another. */
struct message_buffer *buffer_take(struct verbs_iface *iface, unsigned held);
void buffer_give_back(struct verbs_iface *iface, struct iface_op *op);

/* remote.c */
destination verbs_resolve(struct iface *base, const struct address *address);
void verbs_reroute(struct iface *base, destination to);
struct remote *remote_find(struct verbs_iface *iface, const struct verbs_address *address);
/* NULL while it is being resolved, or cannot be. */
struct ibv_ah *remote_handle(struct remote *remote);
/* Leaves it alone for a while, and says why. */
void remote_rest(struct remote *remote, const char *doing, int error);
void resolutions_collect(struct verbs_iface *iface, bool wait);
void remote_drop_handle(struct remote *remote);

/* datagram.c */
int datagrams_open(struct verbs_iface *iface);
void datagrams_restart(struct verbs_iface *iface);
void datagram_post_receive(struct verbs_iface *iface, uint32_t index);
/* Cuts it to the path's MTU. Returns false if it must be tried again. */
bool datagram_send(struct remote *remote, const void *bytes, size_t size);

/* connection.c. Those that return an int return 0 or an errno. */
int connection_open(struct verbs_iface *iface, const struct connection *wanted,
		    struct connection **opened);
int connection_join(struct verbs_iface *iface, struct connection *connection,
		    const struct port_address *to, uint32_t queue_pair, uint32_t psn);
/* Reports what it still holds as failed, so only one that holds no writes or reads is quiet. */
void connection_close(struct verbs_iface *iface, struct connection *connection);
/* An inbound one takes nothing more. It is closed once the receive that it held has come back. */
void connection_retire(struct verbs_iface *iface, struct connection *connection);
void connection_finish_oldest(struct verbs_iface *iface, struct connection *connection, bool ok);

/* dial.c. Each of the three is NULL until its connection is ready, and moves it along. */
struct connection *dial_messages(struct remote *remote);
struct connection *dial_writes(struct remote *remote, uint32_t target);
struct connection *dial_reads(struct verbs_iface *iface);
/* Returns false for a datagram that is not about a connection. */
bool dial_take_datagram(struct verbs_iface *iface, const void *bytes, size_t size);

/* target.c */
struct target *target_find(struct verbs_iface *iface, uint32_t id);
int target_open(struct verbs_iface *iface, uint32_t *id);
/* Retires its connections. */
void target_close(struct verbs_iface *iface, struct target *target);

/* post.c */
bool verbs_send(struct iface *base, enum endpoint role, destination to, const void *bytes,
		size_t size);
bool verbs_write(struct iface *base, const struct iface_write *write, struct iface_op *op);
bool verbs_read_back(struct iface *base, const struct iface_memory *memory, const void *at,
		     struct iface_op *op);
int post_message_receive(struct verbs_iface *iface, uint32_t index);
int post_immediate_receives(struct verbs_iface *iface);

/* completion.c */
unsigned verbs_poll(struct iface *base);
/* Handles all that had completed when it was called. */
void completions_drain(struct verbs_iface *iface);
/* Gives the NIC a moment to send what is posted, and runs no handler. */
void completions_await_sends(struct verbs_iface *iface);
