/* A thread block: what a kernel runs on one channel. */
#pragma once

#include <pthread.h>

#include "tests/nccl/cuda/heap.h"
#include "tests/nccl/cuda/standin.h"
#include "tests/nccl/kernels/layout.h"
#include "tests/nccl/kernels/release.h"

/* The most work items that run together. */
enum { BATCH_ITEMS_MAX = 64 };

/* Its pointers can be followed as they are. */
struct block {
	const struct release *release;
	const struct kernel_arguments *arguments;
	const struct batch *first_batch;
	const struct gpu_comm *comm;
	const struct gpu_channel *channel;
	unsigned channel_id;
};

/* Each returns when the work is done, or the communicator aborted. */
void run_transfers(const struct block *block, const union work *items, unsigned count);
void run_collective(const struct block *block, unsigned function, const union work *item);

static inline bool is_aborted(const struct block *block)
{
	return *block->comm->aborted;
}

static inline pthread_t start_thread(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, run, argument))
		give_up("cannot start a thread");
	return thread;
}

static inline void join_threads(const pthread_t *threads, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}
