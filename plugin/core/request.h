/* What isend, irecv and iflush hand to NCCL, and the parts that a request is made of. */
#pragma once

#include "plugin/core/conn.h"
#include "plugin/core/registration.h"
#include "plugin/protocol/immediate.h"
#include "plugin/telemetry/observe.h"
#include "plugin/util/settings.h"

/* A receive buffer, as its sender knows it. */
struct cts {
	struct list link;
	int32_t tag;
	uint32_t number;
	uint32_t capacity;
	uint32_t recv_id;
	bool on_gpu;
	uint64_t address;
	uint64_t keys[DEVICE_RAILS_MAX]; /* by the receiver's rail */
};

struct request {
	struct conn *conn;
	struct list link;
	uint32_t number; /* of its first message on this connection */
	int32_t tag;	 /* likewise */
	uint32_t parts;	 /* the buffers, acks or reads that it awaits; 0 once it is complete */
	uint8_t count;	 /* of its messages; 0 for a flush */
	uint32_t sizes[MAX_RECVS]; /* a buffer's capacity, until it is filled */

	/* A send. */
	uint32_t buffer;     /* the receiver's number for it; a guess while it is eager */
	struct list unacked; /* among the connection's */
	struct cts *cts;     /* NULL unless it is being written, and so reads the caller's memory */
	const char *data;
	struct registration *registration;
	struct list queue;  /* among the peer's writes */
	int64_t started_at; /* its write */
	uint32_t cut_bytes;
	uint32_t sized; /* the immediate data, if that tells the size */
	uint8_t shift;
};

/* One RDMA write of a send. */
struct stripe {
	struct iface_op op;
	struct list link;
	struct request *request; /* NULL once that is cancelled */
	struct path *path;	 /* NULL while it is not in flight */
	int64_t posted_at;
	uint32_t immediate;
	uint32_t offset; /* in the message */
	uint32_t bytes;
	uint32_t epoch;
	bool posted; /* the transport may still read the caller's buffer */
	bool acked;
	bool abandoned; /* its path is not expected to deliver it */
};

/* A posted buffer that is not yet filled. Its index in the pool is its receive id. */
struct recv_buffer {
	struct list link;
	struct request *request;
	struct registration *registration; /* NULL for an empty buffer */
	char *data;
	uint32_t capacity;
	int32_t tag;
	uint8_t position; /* in its request */

	uint32_t size; /* of the message that is being written; 0 until known */
	uint8_t shift;
	uint16_t arrived;	   /* stripes */
	uint16_t highest;	   /* stripe so far, whose length is unknown until `size` is */
	struct rail *highest_rail; /* and so has yet to count its bytes */
	uint64_t seen[STRIPES_MAX / 64];
};

/* An eager message that has come before its receive. */
struct unexpected {
	struct list link;
	int32_t tag;
	uint32_t size;
	uint8_t bytes[EAGER_BYTES_MAX];
};

/* One rail's part in a flush. */
struct readback {
	struct iface_op op;
	struct list link;
	struct request *request; /* NULL once that is cancelled */
	struct rail *rail;
	struct registration *registration; /* of the buffer that it reads */
	const void *data;
	int64_t deadline;
	struct backoff backoff;
	uint32_t covers; /* the rail's count of writes, as the flush began */
	bool posted;
};

/* Fails the connection if there is no memory. */
static inline struct request *request_create(struct conn *conn, uint8_t count, int32_t tag)
{
	struct request *request = pool_get(&conn->worker->requests);

	if (!request) {
		conn_fail(conn, FAILURE_RESOURCES, "out of memory for a request");
		return NULL;
	}
	request->conn = conn;
	request->number = conn->messages;
	request->tag = tag;
	request->count = count;
	request->cts = NULL;
	list_append(&conn->requests, &request->link);
	conn->messages += count;
	conn->request_count++;
	if (!conn->unfinished++)
		conn->progress_at = conn_now(conn);
	comm_count(conn->comm, requests_in_flight, 1);
	return request;
}

static inline void request_free(struct request *request)
{
	struct conn *conn = request->conn;

	list_remove(&request->link);
	conn->request_count--;
	comm_count(conn->comm, requests_in_flight, -1);
	pool_put(&conn->worker->requests, request);
}

/* One more part of a send is acked, and the transport has let go of it. */
void send_finish_part(struct request *request);
void send_release_memory(struct request *request);

static inline struct cts *first_with_tag(const struct list *list, int32_t tag)
{
	list_for_each (cts, list, struct cts, link) {
		if (cts->tag == tag)
			return cts;
	}
	return NULL;
}

/* An eager message is copied by the CPU at both ends, which must never touch a GPU's memory. */
static inline bool goes_eagerly(const struct sender *sender, size_t size, bool from_gpu,
				const struct cts *cts)
{
	bool to_gpu = cts ? cts->on_gpu : sender->peer_has_gpu;

	return !size || (!from_gpu && !to_gpu && size <= EAGER_BYTES_MAX && settings.eager);
}

/* `cts` is the first with the send's tag, if there is any. */
static inline bool send_can_start(const struct conn *conn, size_t size, bool from_gpu,
				  const struct cts *cts)
{
	return conn->stage == STAGE_CONNECTED && !conn->peer_gone &&
	       (cts || (goes_eagerly(&conn->sender, size, from_gpu, NULL) &&
			conn->sender.ahead_count < EAGER_CREDITS));
}

/* The arguments after `step` are the fields of struct request_event that are particular to it. */
#define CONN_TRACE(traced, step, ...) \
	(observing_requests() ? observe_request(&(struct request_event){ \
					.comm = (traced)->comm->id, \
					.conn = (traced)->id, \
					.direction = (uint8_t)(traced)->direction, \
					.stage = (step), \
					__VA_ARGS__}) \
			      : (void)0)
