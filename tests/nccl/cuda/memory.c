/* CUDA's calls about device memory and pinned host memory. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/nccl/cuda/driver.h"
#include "tests/nccl/cuda/heap.h"
#include "tests/nccl/cuda/pages.h"
#include "tests/nccl/cuda/standin.h"

enum { HOST_PAGE_BYTES = 4096 };
enum { POINTER_BUFFER_ID = 7 };
enum { MEMORY_UNREGISTERED = 0, MEMORY_ON_DEVICE = 2 };

struct pointer_attributes {
	int type;
	int device;
	const void *device_pointer;
	const void *host_pointer;
};

cudaError_t cudaMalloc(void **memory, size_t size)
{
	if (!capture_allows_allocation())
		return cudaErrorStreamCaptureUnsupported;
	*memory = size ? heap_allocate(size) : NULL;
	return *memory || !size ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void *memory)
{
	if (memory && !heap_free(memory))
		give_up("cudaFree of %p, which is not allocated", memory);
	return cudaSuccess;
}

cudaError_t cudaDeviceReset(void)
{
	heap_free_all();
	return cudaSuccess;
}

/* The page before the memory holds the mapping's size. */
cudaError_t cudaHostAlloc(void **memory, size_t size, UNUSED unsigned flags)
{
	size_t mapped = HOST_PAGE_BYTES + size;
	size_t *header =
		mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (header == MAP_FAILED)
		return cudaErrorMemoryAllocation;
	*header = mapped;
	*memory = (char *)header + HOST_PAGE_BYTES;
	return cudaSuccess;
}

/* The addresses stay reserved, so a plugin that touches one of NCCL's buffers too late faults. */
cudaError_t cudaFreeHost(void *memory)
{
	if (!memory)
		return cudaSuccess;

	size_t *header = (size_t *)((char *)memory - HOST_PAGE_BYTES);

	if (mmap(header, *header, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
	    header)
		give_up("cannot free %p: %m", memory);
	return cudaSuccess;
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, UNUSED int kind)
{
	if (size)
		memcpy(gpu_reach(to, size), gpu_reach(from, size), size);
	return cudaSuccess;
}

cudaError_t cudaMemset(void *to, int value, size_t size)
{
	if (size)
		memset(gpu_reach(to, size), value, size);
	return cudaSuccess;
}

/* CUDA allows an asynchronous copy to block. */
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, int kind, cudaStream_t stream)
{
	cudaStreamSynchronize(stream);
	return cudaMemcpy(to, from, size, kind);
}

cudaError_t cudaMemsetAsync(void *to, int value, size_t size, cudaStream_t stream)
{
	cudaStreamSynchronize(stream);
	return cudaMemset(to, value, size);
}

cudaError_t cudaPointerGetAttributes(struct pointer_attributes *attributes, const void *pointer)
{
	struct allocation allocation;

	if (heap_find(pointer, &allocation))
		*attributes = (struct pointer_attributes){MEMORY_ON_DEVICE, 0, pointer, NULL};
	else
		*attributes = (struct pointer_attributes){MEMORY_UNREGISTERED, -1, NULL, pointer};
	return cudaSuccess;
}

/* Pages are never used twice, so they tell allocations apart. */
cudaError_t cuPointerGetAttribute(unsigned long long *value, int attribute, const void *pointer)
{
	struct allocation allocation;

	if (attribute != POINTER_BUFFER_ID || !heap_find(pointer, &allocation))
		return cudaErrorInvalidValue;
	*value = allocation.offset;
	return cudaSuccess;
}

cudaError_t cuMemGetAddressRange(void **base, size_t *size, const void *address)
{
	struct allocation allocation;

	if (!heap_find(address, &allocation))
		return cudaErrorInvalidValue;
	if (base)
		*base = allocation.address;
	if (size)
		*size = allocation.size;
	return cudaSuccess;
}

cudaError_t cuMemGetHandleForAddressRange(int *dmabuf, uintptr_t address, size_t size, int type,
					  UNUSED unsigned long long flags)
{
	const void *start = (const void *)address; /* NOLINT(performance-no-int-to-ptr) */
	struct gpu_pages pages = {0};

	if (!gpu_has_dmabuf())
		return cudaErrorNotSupported;
	if (type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || (address | size) % HOST_PAGE_BYTES ||
	    !gpu_find_pages(start, size, &pages))
		return cudaErrorInvalidValue;
	*dmabuf = memfd_create("dmabuf", MFD_CLOEXEC);
	if (*dmabuf < 0 || pwrite(*dmabuf, &pages, sizeof(pages), 0) != sizeof(pages))
		give_up("cannot make a dmabuf: %m");
	return cudaSuccess;
}
