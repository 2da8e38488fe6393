/* A caller with no habits, for staged runs: it connects, and then posts and tests in order. */
#ifndef RAILSCOPE_SIM_CALLER_PLAIN_H
#define RAILSCOPE_SIM_CALLER_PLAIN_H

#include "tests/sim/caller/program.h"
#include "tests/sim/ledger.h"

enum { PLAIN_BUFFERS_MAX = 8 };

struct plain_end {
	void *context;
	unsigned host; /* its device too */
	bool sends;
	bool deceived; /* what it receives may be forged, so only its buffers' bounds are checked */

	/* It registers this range, which holds its buffers. */
	struct buffer *first, *last;
	struct buffer *buffers[PLAIN_BUFFERS_MAX];
	unsigned buffer_count;
	/* Message n is in buffer n % buffer_count, and none is posted from `limit` on. */
	unsigned limit, posted, done;
	char handle[NCCL_HANDLE_BYTES];
	void *listener, *conn, *memory;
	void *requests[PLAIN_BUFFERS_MAX];
	enum nccl_result error;
	unsigned calls;
};

/* Adds a buffer, which the range that it registers then ends with. */
void plain_add_buffer(struct plain_end *end, struct buffer wanted);
/* Hands the sender what it needs to connect. */
void plain_listen(struct plain_end *receiver, struct plain_end *sender);
/* Makes one round of calls. Returns whether it has more to do. */
bool plain_step(struct plain_end *end);
/* Whatever is in flight. */
void plain_close(struct plain_end *end);

#endif
