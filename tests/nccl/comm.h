/* A rank's communicator, and the GPU buffers of the work that it has been given. */
#pragma once

#include <cuda_runtime.h>
#include <err.h>
#include <nccl.h>
#include <stdbool.h>
#include <stdint.h>

enum { BUFFERS_MAX = 512 };

/* Device memory, and what it must hold once the stream is idle. Poison follows both. */
struct buffer {
	void *device;
	void *expected;
	size_t size;
	void *registration;
};

struct comm {
	ncclComm_t nccl; /* NULL once it has ended */
	cudaStream_t stream;
	unsigned rank;
	unsigned size;
	bool registers; /* each buffer goes through ncclCommRegister */
	struct buffer buffers[BUFFERS_MAX];
	unsigned buffer_count;
};

/* Each ends the process on an error. */
void cuda(cudaError_t error);
void nccl(ncclResult_t result);

/* Returns host memory that is all poison, with more poison after it. */
void *poisoned(size_t size);

/* Returns a buffer that is all poison, on the device too. */
struct buffer *add_buffer(struct comm *comm, size_t size);

/* Returns device memory that holds the message. */
void *add_input(struct comm *comm, size_t size, uint64_t message);

/* Returns how many bytes are wrong, those of the poison included, and where the first one is. */
size_t count_wrong_bytes(const struct comm *comm, const struct buffer *buffer, size_t *first);

void free_buffers(struct comm *comm);
