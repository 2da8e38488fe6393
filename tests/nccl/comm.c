#include "tests/nccl/comm.h"

#include <stdlib.h>
#include <string.h>

#include "tests/support/pattern.h"

enum { GUARD_BYTES = 64 };

void cuda(cudaError_t error)
{
	if (error)
		errx(EXIT_FAILURE, "CUDA: %s", cudaGetErrorString(error));
}

void nccl(ncclResult_t result)
{
	if (result != ncclSuccess && result != ncclInProgress)
		errx(EXIT_FAILURE, "NCCL: %s", ncclGetErrorString(result));
}

void *poisoned(size_t size)
{
	void *memory = malloc(size + GUARD_BYTES);

	if (!memory)
		err(EXIT_FAILURE, "%zu bytes", size);
	poison_fill(memory, size + GUARD_BYTES);
	return memory;
}

static void copy(const struct comm *comm, void *to, const void *from, size_t size)
{
	cuda(cudaMemcpyAsync(to, from, size + GUARD_BYTES, cudaMemcpyDefault, comm->stream));
	cuda(cudaStreamSynchronize(comm->stream));
}

struct buffer *add_buffer(struct comm *comm, size_t size)
{
	if (comm->buffer_count == BUFFERS_MAX)
		errx(EXIT_FAILURE, "more than %d buffers", BUFFERS_MAX);

	struct buffer *buffer = &comm->buffers[comm->buffer_count++];

	*buffer = (struct buffer){.expected = poisoned(size), .size = size};
	cuda(cudaMalloc(&buffer->device, size + GUARD_BYTES));
	copy(comm, buffer->device, buffer->expected, size);
	if (comm->registers && size)
		nccl(ncclCommRegister(comm->nccl, buffer->device, size, &buffer->registration));
	return buffer;
}

void *add_input(struct comm *comm, size_t size, uint64_t message)
{
	struct buffer *buffer = add_buffer(comm, size);

	pattern_fill(buffer->expected, size, message);
	copy(comm, buffer->device, buffer->expected, size);
	return buffer->device;
}

size_t count_wrong_bytes(const struct comm *comm, const struct buffer *buffer, size_t *first)
{
	const char *expected = buffer->expected;
	char *found = poisoned(buffer->size);
	size_t size = buffer->size + GUARD_BYTES, count = 0;

	copy(comm, found, buffer->device, buffer->size);
	if (memcmp(found, expected, size) != 0)
		for (size_t at = 0; at < size; at++)
			if (found[at] != expected[at] && !count++)
				*first = at;
	free(found);
	return count;
}

void free_buffers(struct comm *comm)
{
	while (comm->buffer_count) {
		struct buffer *buffer = &comm->buffers[--comm->buffer_count];

		if (buffer->registration && comm->nccl)
			nccl(ncclCommDeregister(comm->nccl, buffer->registration));
		cuda(cudaFree(buffer->device));
		free(buffer->expected);
	}
}
