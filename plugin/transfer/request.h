/* What isend and irecv hand to NCCL, and test takes back. */
#pragma once

#include "plugin/telemetry/observe.h"
#include "plugin/transfer/region.h"

struct request {
	struct conn *conn;
	struct list link;
	uint32_t number; /* of its first message on this connection */
	int32_t tag;	 /* likewise */
	uint32_t parts;	 /* buffers to fill, or stripes to deliver; 0 once it is finished */
	uint8_t count;	 /* of its messages */
	bool eager;
	uint32_t queued_in; /* an eager send: the station's count of transmits when it was posted */
	uint32_t sizes[GROUP_MAX]; /* a buffer's capacity, until it is filled */

	/* A send by RDMA. A flush has `data` and `registration`. */
	struct list queue;
	const char *data;
	struct offer *offer;
	struct registration *registration;
	uint32_t posted_bytes;
	uint8_t shift;
};

static inline struct request *request_create(struct conn *conn, uint8_t count, int32_t tag)
{
	struct request *request = pool_get(&conn->hub->requests);

	if (!request) {
		conn_fail(conn, FAILURE_RESOURCES, "out of memory for a request");
		return NULL;
	}
	request->conn = conn;
	request->number = conn->messages;
	request->tag = tag;
	request->parts = 0;
	request->count = count;
	request->eager = false;
	request->offer = NULL;
	list_append(&conn->requests, &request->link);
	conn->messages += count;
	conn->request_count++;
	conn->hub->counters->requests_in_flight++;
	return request;
}

void request_free(struct request *request);

/* NCCL's test. `sizes` may be NULL. */
enum nccl_result request_test(struct request *request, int *done, int *sizes);

/* Completes `event`, which needs only what is particular to its stage, and traces it. */
__attribute__((cold)) void conn_trace(const struct conn *conn, enum request_stage stage,
				      struct request_event event);

#define CONN_TRACE(conn, stage, ...) \
	(observing_requests() ? conn_trace(conn, stage, (struct request_event){__VA_ARGS__}) \
			      : (void)0)
