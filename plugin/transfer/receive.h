/* The receiving end: it takes buffers, and sees them filled by eager messages or by stripes. */
#pragma once

#include "plugin/transfer/request.h"
#include "plugin/transfer/ticket.h"

/* A posted buffer that is not yet filled. Its index in the pool is its ticket. */
struct slot {
	struct list link;
	struct request *request;
	struct registration *registration; /* NULL for an empty buffer */
	char *data;
	uint32_t capacity;
	int32_t tag;
	uint8_t position; /* in its group */

	uint32_t size; /* of the message that is being written; 0 until known */
	uint8_t shift;
	uint16_t landed;
	uint16_t highest;	   /* stripe so far, whose length is unknown until `size` is */
	struct rail *highest_rail; /* and so has yet to count its bytes */
	uint64_t seen[STRIPES_MAX / 64];
};

static inline uint32_t slot_number(const struct slot *slot)
{
	return slot->request->number + slot->position;
}

#define TRACE_SLOT(slot, stage, ...) \
	CONN_TRACE((slot)->request->conn, stage, .request = slot_number(slot), \
		   .buffer = slot_number(slot), .tag = (slot)->tag, __VA_ARGS__)

struct held {
	struct list link;
	int32_t tag;
	uint32_t size;
	uint8_t bytes[EAGER_BYTES_MAX];
};

struct receive {
	int count;
	void *const *data;
	const size_t *sizes;
	const int *tags;
	void *const *registrations;
};

/* NCCL's irecv. Leaves *request alone if the receive must be tried again. */
enum nccl_result receive_post(struct conn *conn, const struct receive *receive,
			      struct request **request);
/* Lets go of all its work and all the caller's buffers, by the next station_settle(). */
void receiver_cancel(struct conn *conn);

/* Each returns false for what makes no sense. */
bool receive_take_eager(struct conn *conn, const struct record *record, struct rail *rail);
bool receive_take_size(struct conn *conn, const struct record *record);
bool receive_take_stripe(struct rail *rail, uint32_t data);
