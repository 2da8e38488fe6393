/*
 * One end of a connection, driven as NCCL's proxy thread drives it. The thread visits its channels
 * in turn, and a visit ends as soon as anything has moved. A receive is posted for a whole step, as
 * early as its slot is free, and goes through three stages: received, flushed and consumed.
 */
#pragma once

#include "tools/run/link.h"

enum { PROXY_STEPS_MAX = NCCL_RECEIVES_IN_FLIGHT, PROXY_GROUP_MAX = 8 };

/* Both ends agree on it. */
struct proxy_shape {
	size_t size;	   /* of each message */
	size_t slot_bytes; /* of each receive buffer */
	unsigned steps;	   /* receives in flight */
	unsigned group;	   /* tagged buffers in each receive */
	bool flushes;
};

/* A receiver counts groups, and a sender the messages in them. Only `link` begins other than 0. */
struct proxy_channel {
	struct link *link; /* with a buffer of proxy_buffer_bytes() */
	uint64_t allowed;  /* it posts no more than so many in all */
	uint64_t posted, received, flushed, completed;
	uint64_t wrong; /* messages that arrived with another size */
	void *requests[PROXY_STEPS_MAX * PROXY_GROUP_MAX];
};

static inline size_t proxy_buffer_bytes(const struct proxy_shape *shape)
{
	return shape->slot_bytes * shape->steps * shape->group;
}

/* Where a channel's nth message lies in its link's buffer. */
static inline size_t proxy_offset(const struct proxy_shape *shape, uint64_t message)
{
	return message % ((uint64_t)shape->steps * shape->group) * shape->slot_bytes;
}

/* Lets it post for so many more steps. */
static inline void proxy_allow(struct proxy_channel *channel, const struct proxy_shape *shape,
			       uint64_t steps)
{
	channel->allowed += steps * (channel->link->direction == DIRECTION_SEND ? shape->group : 1);
}

bool proxy_visit(struct proxy_channel *channel, const struct proxy_shape *shape);
/* Visits them until each has completed all that it is allowed. */
bool proxy_run(struct proxy_channel *channels, size_t count, const struct proxy_shape *shape);
