/*
 * NCCL's iflush. A NIC may report a write to GPU memory before a kernel can see it. A read by the
 * same NIC cannot pass that write on the bus, so each rail that has written there since its last
 * flush reads a byte back.
 */
#pragma once

#include "plugin/transfer/request.h"

/* One rail's part in a flush. */
struct readback {
	struct lane_op op;
	struct list link;
	struct hub *hub;
	struct request *request; /* NULL once that is cancelled */
	struct rail *rail;
	int64_t deadline;
	struct backoff backoff;
	uint32_t covers; /* the rail's count of writes, as the flush began */
	bool reading;
};

/* Leaves *request alone where there is nothing to wait for. */
enum nccl_result flush_post(struct conn *conn, int count, void *const *data, const int *sizes,
			    void *const *registrations, struct request **request);
void flushes_cancel(struct conn *conn);

/* Posts the reads that are still to be, and gives up on those that a dead rail holds. */
void flushes_progress(struct hub *hub);
void flush_take_read(struct lane_op *op, bool ok);
