#include "tests/nccl/kernels/port.h"

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

enum { NAP_MIN_US = 20, NAP_MAX_US = 1000 };

/*
 * LL and LL128 have no counter for the receiver to watch. Their data goes in lines, and each line
 * ends with a flag, which is the number of its step.
 */
static const struct line_format {
	size_t line_bytes;
	size_t data_bytes;
	size_t lines_together; /* a message is a multiple of this many */
} line_formats[] = {
	[PROTOCOL_LL] = {8, 4, 2},
	[PROTOCOL_LL128] = {128, 120, 16},
};

/* Sleeps a little longer each time, where a GPU would spin. Returns false after an abort. */
static bool nap(const struct port *port, unsigned *length_us)
{
	usleep(*length_us);
	*length_us = (unsigned)smaller(2 * *length_us, NAP_MAX_US);
	return !is_aborted(port->block);
}

/* Waits until `counter`, with `lead` added, has reached the end of this slice. */
static bool await_counter(const struct port *port, _Atomic uint64_t *counter, unsigned lead)
{
	unsigned length_us = NAP_MIN_US;

	while (*counter + lead < port->fifo->step + port->mode.steps_per_slice)
		if (!nap(port, &length_us))
			return false;
	return !is_aborted(port->block);
}

size_t step_bytes(const struct block *block, enum protocol protocol)
{
	return (size_t)block->comm->buffer_bytes[protocol] / FIFO_STEPS;
}

static struct slot *slot_of(const struct port *port, uint64_t step)
{
	return &port->fifo->slots[step % FIFO_STEPS];
}

static char *current_buffer(const struct port *port, size_t size)
{
	enum protocol protocol = port->mode.protocol;
	const struct slot *slot = slot_of(port, port->fifo->step);
	size_t offset = port->fifo->step % FIFO_STEPS * step_bytes(port->block, protocol);

	if (protocol == PROTOCOL_SIMPLE && slot->mode == SLOT_HAS_OFFSET)
		offset = (size_t)slot->offset;
	return gpu_reach(port->fifo->buffers[protocol] + offset, size);
}

static size_t bytes_in_lines(const struct line_format *format, size_t size)
{
	return round_up(divide_up(size, format->data_bytes), format->lines_together) *
	       format->line_bytes;
}

static _Atomic uint32_t *flag_of(const struct line_format *format, char *line)
{
	return (_Atomic uint32_t *)(line + format->data_bytes);
}

/* Returns how many bytes the lines take. */
static size_t write_lines(const struct port *port, const char *data, size_t size)
{
	const struct line_format *format = &line_formats[port->mode.protocol];
	size_t total = bytes_in_lines(format, size);
	char *lines = current_buffer(port, total);

	memset(lines, 0, total);
	for (size_t at = 0, done = 0; at < total; at += format->line_bytes) {
		size_t part = smaller(size - done, format->data_bytes);

		memcpy(lines + at, data + done, part);
		atomic_store_explicit(flag_of(format, lines + at), (uint32_t)port->fifo->step + 1,
				      memory_order_release);
		done += part;
	}
	return total;
}

/* As on a GPU, a line is taken as soon as its flag shows, whether or not the receive completed. */
static bool read_lines(const struct port *port, char *data, size_t size)
{
	const struct line_format *format = &line_formats[port->mode.protocol];
	size_t total = bytes_in_lines(format, size);
	char *lines = current_buffer(port, total);
	unsigned length_us = NAP_MIN_US;

	for (size_t at = 0, done = 0; at < total; at += format->line_bytes) {
		size_t part = smaller(size - done, format->data_bytes);

		while (*flag_of(format, lines + at) != (uint32_t)port->fifo->step + 1)
			if (!nap(port, &length_us))
				return false;
		memcpy(data + done, lines + at, part);
		done += part;
	}
	return true;
}

static bool read_slice(const struct port *port, void *data, size_t size)
{
	if (port->mode.protocol != PROTOCOL_SIMPLE)
		return read_lines(port, data, size);
	if (!await_counter(port, port->fifo->tail, 0))
		return false;
	if (size && !port->mode.registered)
		memcpy(data, current_buffer(port, size), size);
	return true;
}

void port_receive(const struct port *port, void *data, size_t size)
{
	if (read_slice(port, data, size))
		*port->fifo->head = port->fifo->step += port->mode.steps_per_slice;
}

void port_send(const struct port *port, const void *data, size_t size)
{
	struct fifo *fifo = port->fifo;

	if (!await_counter(port, fifo->head, FIFO_STEPS))
		return;
	if (port->mode.protocol != PROTOCOL_SIMPLE)
		size = write_lines(port, data, size);
	else if (size && !port->mode.registered)
		memcpy(current_buffer(port, size), data, size);
	slot_of(port, fifo->step)->size = (int64_t)size;
	*fifo->tail = fifo->step += port->mode.steps_per_slice;
}

struct port port_open(const struct block *block, int peer, enum direction direction,
		      struct port_mode mode)
{
	struct gpu_peer **entry = gpu_reach(&block->channel->peers[peer], sizeof(void *));
	struct gpu_peer *connections = gpu_reach(*entry, sizeof(*connections));
	struct fifo *fifo = &connections->fifos[direction][mode.purpose];
	struct port port = {block, fifo, direction, mode};

	if (!fifo->slots)
		give_up("rank %d is not connected through the network", peer);
	fifo->step = round_up(fifo->step, mode.steps_per_slice * mode.slices_per_chunk);
	if (direction == RECEIVE)
		*fifo->head = fifo->step;
	/* The progress thread posts no receive on the user's buffer until the kernel has started.
	 */
	if (direction == RECEIVE && mode.registered)
		slot_of(&port, fifo->step)->size = 0;
	return port;
}

/* The user may change a registered buffer once the kernel has ended, so its sends must complete. */
void port_close(const struct port *port)
{
	const struct slot *last = slot_of(port, port->fifo->step - port->mode.steps_per_slice);
	unsigned length_us = NAP_MIN_US;

	if (port->direction == SEND && port->mode.registered)
		while (last->size != SLOT_EMPTY && nap(port, &length_us))
			;
}
