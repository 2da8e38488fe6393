/* Plays NCCL's kernels on the CPU: sends, receives, and one kind of all-reduce. */
#ifndef RAILSCOPE_TESTS_CUDA_KERNEL_H
#define RAILSCOPE_TESTS_CUDA_KERNEL_H

#include "tests/nccl/cuda/layout.h"

struct launch {
	const struct gpu_comm *comm;
	uint64_t channels;	     /* a bit for each that has work */
	const struct batch *batches; /* the first of each such channel, in order */
};

/* Returns when the work is done, or the communicator aborted. */
void kernel_run(const struct launch *launch);

#endif
