/* One end of a stream of equal messages over a link, with a window of them in flight. */
#pragma once

#include "tools/run/link.h"
#include "tools/run/pattern.h"

#define FLOW_ENDLESS UINT64_MAX

struct flow {
	/* Both ends set these alike, and leave the rest zero. */
	struct link *link; /* with a buffer of `window` slots */
	size_t size;	   /* not 0 */
	unsigned window;   /* at most NCCL_RECEIVES_IN_FLIGHT */
	uint64_t count;	   /* or FLOW_ENDLESS, until the sender calls flow_end() */
	bool verifies;

	uint64_t delivered;
	uint64_t wrong; /* of those, how many arrived with another size or content */

	uint64_t posted;
	uint64_t filled;
	uint64_t completed;
	bool ending;
	void *requests[NCCL_RECEIVES_IN_FLIGHT];
};

/* The room for one message. As in NCCL, a receive is posted for a whole step, however little comes.
 */
static inline size_t flow_slot_bytes(size_t size)
{
	enum { STEP_BYTES = 128 * 1024, PAGE_BYTES = 4096 };

	return size < STEP_BYTES ? STEP_BYTES : (size + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

static inline bool flow_is_done(const struct flow *flow)
{
	return flow->completed == flow->count;
}

/* Fills the window and collects what is complete, or else waits a moment. */
bool flow_step(struct flow *flow);
bool flow_run(struct flow *flow);

/* Ends an endless flow at the sender, which then steps on until it is done. */
void flow_end(struct flow *flow);
