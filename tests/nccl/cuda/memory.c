/*
 * Device and pinned memory. What is freed stays reserved and inaccessible, so a plugin that touches
 * one of NCCL's buffers too late faults.
 */
#include <string.h>
#include <sys/mman.h>

#include "tests/nccl/cuda/standin.h"

enum { HEADER_BYTES = 4096 }; /* holds the mapping's size */

cudaError_t cudaMalloc(void **memory, size_t size)
{
	size_t mapped = HEADER_BYTES + size;
	size_t *header =
		mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (header == MAP_FAILED)
		return cudaErrorMemoryAllocation;
	*header = mapped;
	*memory = (char *)header + HEADER_BYTES;
	return cudaSuccess;
}

cudaError_t cudaFree(void *memory)
{
	if (!memory)
		return cudaSuccess;

	size_t *header = (size_t *)((char *)memory - HEADER_BYTES);

	if (mmap(header, *header, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
	    header)
		give_up("cannot free %p", memory);
	return cudaSuccess;
}

cudaError_t cudaHostAlloc(void **memory, size_t size, UNUSED unsigned flags)
{
	return cudaMalloc(memory, size);
}

cudaError_t cudaFreeHost(void *memory)
{
	return cudaFree(memory);
}

/* CUDA allows an asynchronous copy to block. */
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, UNUSED int kind,
			    cudaStream_t stream)
{
	cudaStreamSynchronize(stream);
	memcpy(to, from, size);
	return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t size, cudaStream_t stream)
{
	cudaStreamSynchronize(stream);
	memset(to, value, size);
	return cudaSuccess;
}
