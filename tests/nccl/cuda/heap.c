/*
 * As on a real GPU, an address that was freed is soon handed out again, with other pages behind it.
 * Pages are never used twice, so data that goes through a stale registration does not arrive.
 */
#include "tests/nccl/cuda/heap.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/nccl/cuda/pages.h"
#include "tests/nccl/cuda/standin.h"

/* Sparse. It is all that a process can ever allocate, and Valgrind would not map twice as much. */
#define FILE_BYTES ((size_t)32 << 30)

enum { GPU_PAGE_BYTES = 64 << 10, ALLOCATIONS_MAX = 8192 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int file;
static char *file_mapping;
static size_t file_used;
static char *device_addresses;
static struct allocation allocations[ALLOCATIONS_MAX]; /* in order of address */
static size_t allocation_count;

static void open_heap(void)
{
	file = memfd_create("gpu", MFD_CLOEXEC);
	if (file < 0 || ftruncate(file, FILE_BYTES))
		give_up("cannot make the file for GPU memory: %m");
	file_mapping = mmap(NULL, FILE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	device_addresses = mmap(NULL, HEAP_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (file_mapping == MAP_FAILED || device_addresses == MAP_FAILED)
		give_up("cannot map GPU memory: %m");
	madvise(file_mapping, FILE_BYTES, MADV_DONTDUMP);
}

static bool within(const void *address, const char *start, size_t size)
{
	return (uintptr_t)address - (uintptr_t)start < size;
}

/* Takes the lowest addresses that fit, and leaves a page after them so that an overrun is seen. */
static void *insert(size_t size)
{
	size_t spaced = size + GPU_PAGE_BYTES;
	char *address = device_addresses;
	size_t i = 0;

	for (; i < allocation_count && (size_t)(allocations[i].address - address) < spaced; i++)
		address = allocations[i].address + allocations[i].size + GPU_PAGE_BYTES;
	if (allocation_count == ALLOCATIONS_MAX || size > FILE_BYTES - file_used ||
	    spaced > HEAP_BYTES - (size_t)(address - device_addresses))
		return NULL;
	memmove(&allocations[i + 1], &allocations[i],
		(allocation_count++ - i) * sizeof(*allocations));
	allocations[i] = (struct allocation){address, size, file_used};
	file_used += size;
	return address;
}

void *heap_allocate(size_t size)
{
	if (size > HEAP_BYTES)
		return NULL;
	pthread_mutex_lock(&lock);
	if (!device_addresses)
		open_heap();

	void *address = insert(round_up(size, GPU_PAGE_BYTES));

	pthread_mutex_unlock(&lock);
	return address;
}

static int compare_to_allocation(const void *address, const void *element)
{
	const struct allocation *allocation = element;

	if (within(address, allocation->address, allocation->size))
		return 0;
	return (uintptr_t)address < (uintptr_t)allocation->address ? -1 : 1;
}

static struct allocation *look_up(const void *address)
{
	return bsearch(address, allocations, allocation_count, sizeof(*allocations),
		       compare_to_allocation);
}

bool heap_free(void *address)
{
	pthread_mutex_lock(&lock);

	struct allocation *allocation = look_up(address);
	bool found = allocation && allocation->address == address;

	if (found) {
		size_t later = --allocation_count - (size_t)(allocation - allocations);

		fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			  (off_t)allocation->offset, (off_t)allocation->size);
		memmove(allocation, allocation + 1, later * sizeof(*allocation));
	}
	pthread_mutex_unlock(&lock);
	return found;
}

void heap_free_all(void)
{
	pthread_mutex_lock(&lock);
	if (allocation_count)
		fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)file_used);
	allocation_count = 0;
	pthread_mutex_unlock(&lock);
}

bool heap_find(const void *address, struct allocation *found)
{
	pthread_mutex_lock(&lock);

	const struct allocation *allocation = look_up(address);

	if (allocation)
		*found = *allocation;
	pthread_mutex_unlock(&lock);
	return allocation;
}

bool gpu_find_pages(const void *address, size_t size, struct gpu_pages *pages)
{
	struct allocation allocation;

	if (!heap_find(address, &allocation))
		return false;

	size_t skipped = (size_t)((const char *)address - allocation.address);

	if (size > allocation.size - skipped)
		return false;
	*pages = (struct gpu_pages){GPU_PAGES_MAGIC, allocation.offset + skipped, size, file};
	return true;
}

static bool is_device_address(const void *address)
{
	pthread_mutex_lock(&lock);

	bool inside = device_addresses && within(address, device_addresses, HEAP_BYTES);

	pthread_mutex_unlock(&lock);
	return inside;
}

void *gpu_reach(const void *address, size_t size)
{
	struct gpu_pages pages;

	if (gpu_find_pages(address, size, &pages))
		return file_mapping + pages.offset;
	if (size && is_device_address(address))
		give_up("%zu bytes at %p are GPU memory that is not allocated", size, address);
	return (void *)address;
}
