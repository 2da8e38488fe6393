#include "tests/nccl/cuda/port.h"

#include <string.h>
#include <unistd.h>

enum { NAP_MIN_US = 20, NAP_MAX_US = 1000 };

/* LL has no counter for the receiver to watch: each word comes with the number of its step. */
struct flagged_word {
	uint32_t data;
	_Atomic uint32_t flag;
};

/* Sleeps a little longer each time, where a GPU would spin. Returns false after an abort. */
static bool nap(const struct port *port, unsigned *length_us)
{
	usleep(*length_us);
	*length_us = (unsigned)smaller(2 * *length_us, NAP_MAX_US);
	return !*port->comm->aborted;
}

/* Waits until `counter`, with `lead` added, has reached the end of this message. */
static bool await_counter(const struct port *port, _Atomic uint64_t *counter, unsigned lead)
{
	unsigned length_us = NAP_MIN_US;

	while (*counter + lead < port->fifo->step + port->steps_per_message)
		if (!nap(port, &length_us))
			return false;
	return true;
}

static void *current_slot(const struct port *port)
{
	const struct fifo *fifo = port->fifo;
	char *buffer = fifo->buffers[port->protocol];
	size_t slot = fifo->step % FIFO_STEPS;

	if (port->protocol == PROTOCOL_SIMPLE && fifo->offsets)
		return buffer + fifo->offsets[slot];
	return buffer + slot * (size_t)(port->comm->buffer_bytes[port->protocol] / FIFO_STEPS);
}

/* Returns how many bytes the words take. They go in pairs. */
static size_t put_words(const struct port *port, const char *data, size_t size)
{
	struct flagged_word *words = current_slot(port);
	size_t count = (size + 7) / 8 * 2;

	for (size_t i = 0, at = 0; i < count; i++, at += sizeof(words->data)) {
		if (at < size)
			memcpy(&words[i].data, data + at, smaller(size - at, sizeof(words->data)));
		words[i].flag = (uint32_t)port->fifo->step + 1;
	}
	return count * sizeof(*words);
}

/* As on a GPU, a word is taken as soon as its flag shows, whether or not the receive completed. */
static void get_words(const struct port *port, char *data, size_t size)
{
	struct flagged_word *word = current_slot(port);
	unsigned length_us = NAP_MIN_US;

	for (size_t at = 0; at < size; at += sizeof(word->data), word++) {
		while (word->flag != (uint32_t)port->fifo->step + 1)
			if (!nap(port, &length_us))
				return;
		memcpy(data + at, &word->data, smaller(size - at, sizeof(word->data)));
	}
}

void port_put(const struct port *port, const void *data, size_t size)
{
	struct fifo *fifo = port->fifo;

	if (!await_counter(port, fifo->consumed, FIFO_STEPS))
		return;
	if (port->protocol == PROTOCOL_LL)
		size = put_words(port, data, size);
	else
		memcpy(current_slot(port), data, size);
	fifo->sizes[fifo->step % FIFO_STEPS] = (int)size;
	*fifo->produced = fifo->step += port->steps_per_message;
}

void port_get(const struct port *port, void *data, size_t size)
{
	struct fifo *fifo = port->fifo;

	if (port->protocol == PROTOCOL_LL)
		get_words(port, data, size);
	else if (await_counter(port, fifo->produced, 0))
		memcpy(data, current_slot(port), size);
	*fifo->consumed = fifo->step += port->steps_per_message;
}
