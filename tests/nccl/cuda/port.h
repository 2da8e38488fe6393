/* A kernel's end of a FIFO. A call blocks until it is done or the communicator is aborted. */
#ifndef RAILSCOPE_TESTS_CUDA_PORT_H
#define RAILSCOPE_TESTS_CUDA_PORT_H

#include <stddef.h>

#include "tests/nccl/cuda/layout.h"

struct port {
	const struct gpu_comm *comm;
	struct fifo *fifo;
	enum protocol protocol; /* LL or Simple */
	unsigned steps_per_message;
};

void port_put(const struct port *port, const void *data, size_t size);
void port_get(const struct port *port, void *data, size_t size);

static inline size_t smaller(size_t a, size_t b)
{
	return a < b ? a : b;
}

#endif
