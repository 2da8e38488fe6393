/* A kernel's end of a FIFO. A call blocks until it is done or the communicator is aborted. */
#pragma once

#include "tests/nccl/kernels/block.h"

/* How an operation uses its FIFOs. NCCL's progress thread counts on the same. */
struct port_mode {
	enum purpose purpose;
	enum protocol protocol;
	unsigned steps_per_slice; /* a slice is one message on the network */
	unsigned slices_per_chunk;
	bool registered; /* the NIC reads and writes the user's buffer, and the FIFO has no data */
};

struct port {
	const struct block *block;
	struct fifo *fifo;
	enum direction direction;
	struct port_mode mode;
};

struct port port_open(const struct block *block, int peer, enum direction direction,
		      struct port_mode mode);

/* Each moves one slice. `data` has been through gpu_reach(). */
void port_send(const struct port *port, const void *data, size_t size);
void port_receive(const struct port *port, void *data, size_t size);

void port_close(const struct port *port);

/* The room in one step of a FIFO that has its own buffer. */
size_t step_bytes(const struct block *block, enum protocol protocol);
