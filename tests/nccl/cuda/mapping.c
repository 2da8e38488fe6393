/*
 * The driver's virtual memory calls, which NCCL prefers to cudaMalloc. With them it connects ranks
 * when they first need each other, as it does in production, and not during init.
 *
 * NCCL maps each of its handles once, at addresses that it has just reserved. So here it is the
 * reservation that allocates, and a handle stands for nothing.
 */
#include "tests/nccl/cuda/heap.h"
#include "tests/nccl/cuda/standin.h"

enum { GRANULARITY_BYTES = 2 << 20, ONLY_HANDLE = 1 };

cudaError_t cuMemGetAllocationGranularity(size_t *bytes, UNUSED const void *properties,
					  UNUSED int option)
{
	*bytes = GRANULARITY_BYTES;
	return cudaSuccess;
}

cudaError_t cuMemCreate(uint64_t *handle, UNUSED size_t size, UNUSED const void *properties,
			UNUSED uint64_t flags)
{
	*handle = ONLY_HANDLE;
	return cudaSuccess;
}

cudaError_t cuMemRetainAllocationHandle(uint64_t *handle, const void *address)
{
	struct allocation allocation;

	*handle = ONLY_HANDLE;
	return heap_find(address, &allocation) ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cuMemAddressReserve(void **address, size_t size, UNUSED size_t alignment,
				UNUSED const void *wanted, UNUSED uint64_t flags)
{
	return cudaMalloc(address, size);
}

cudaError_t cuMemAddressFree(void *address, UNUSED size_t size)
{
	return cudaFree(address);
}

SUCCEEDS(cuMemMap)
SUCCEEDS(cuMemRelease)
SUCCEEDS(cuMemSetAccess)
SUCCEEDS(cuMemUnmap)
