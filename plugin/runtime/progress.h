/*
 * The steps that move a worker on, in the order in which they follow each other. All need its lock.
 *
 *   worker_poll()      reads completions, judges paths and checks deadlines, and then posts
 *   worker_post()      does what was marked: cancels, renews endpoints, and posts writes and reads
 *   worker_transmit()  sends the control messages and probes that are queued
 *
 * A call that may have failed a connection must post before it returns to NCCL, which may then
 * reuse the buffers.
 */
#pragma once

#include "plugin/core/request.h"

/* dispatch.c */
extern const struct iface_handlers dispatch;

/* Reads the rails that are likely to have work, or all of them. Returns how much there was. */
unsigned worker_poll(struct worker *worker, bool all_rails);
void worker_post(struct worker *worker);
void worker_transmit(struct worker *worker);

static inline void worker_flush(struct worker *worker)
{
	worker_post(worker);
	worker_transmit(worker);
}

static inline unsigned worker_progress(struct worker *worker, bool all_rails)
{
	unsigned handled = worker_poll(worker, all_rails);

	worker_transmit(worker);
	return handled;
}

/* Keeps the timer away for a tick. */
static inline void worker_note_caller(struct worker *worker)
{
	atomic_store_explicit(&worker->attended, true, memory_order_relaxed);
}

/* NCCL's test. `sizes` may be NULL. */
enum nccl_result request_test(struct request *request, int *done, int *sizes);

/* Tells its peers that it is ending. */
void worker_take_leave(struct worker *worker);
/* Whether a live peer has yet to get the acks that its sends wait for. */
bool worker_owes_acks(const struct worker *worker);
