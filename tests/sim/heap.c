#include "tests/sim/heap.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <search.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/sim/faults.h"
#include "tests/sim/report.h"
#include "tests/sim/serial.h"
#include "tests/support/wrap.h"

/* Enough to cover a struct, and not the bulk of a block of buffers. */
enum { RUBBISH_BYTES = 16 * KIB, RUBBISH = 0xa5 };
enum { TREE_NODE_BYTES = 3 * sizeof(void *) };

WRAP(malloc);
WRAP(calloc);
WRAP(realloc);
WRAP(aligned_alloc);
WRAP(free);
WRAP(tsearch);
WRAP(mmap);
WRAP(fcntl);

long heap_blocks;
size_t heap_bytes_granted;
unsigned heap_failure_odds;

static bool refuses(const char *call, size_t size)
{
	SERIALIZE();
	if (!faults_take_allocation() && !one_in(heap_failure_odds)) {
		heap_bytes_granted += size;
		return false;
	}
	tell("%s of %zu bytes fails", call, size);
	report->tallies[TALLY_FAILED_CALLS]++;
	errno = ENOMEM;
	return true;
}

static void count(long change)
{
	SERIALIZE();
	heap_blocks += change;
}

static void *counted(void *block)
{
	if (!block)
		abort();
	count(1);
	return block;
}

void *heap_take(size_t size)
{
	return counted(__real_malloc(MAX(size, 1)));
}

void *heap_map(size_t size, int protection, int sharing)
{
	void *memory = __real_mmap(NULL, size, protection, sharing | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		abort();
	return memory;
}

void *__wrap_malloc(size_t size)
{
	return refuses("malloc", size) ? NULL
				       : memset(heap_take(size), RUBBISH, MIN(size, RUBBISH_BYTES));
}

void *__wrap_calloc(size_t items, size_t size)
{
	return refuses("calloc", items * size) ? NULL : counted(__real_calloc(items, size));
}

void *__wrap_aligned_alloc(size_t alignment, size_t size)
{
	return refuses("aligned_alloc", size) ? NULL
					      : counted(__real_aligned_alloc(alignment, size));
}

void *__wrap_realloc(void *block, size_t size)
{
	if (refuses("realloc", size - MIN(size, malloc_usable_size(block))))
		return NULL;
	count(block ? -1 : 0);
	return counted(__real_realloc(block, size));
}

void __wrap_free(void *block)
{
	count(block ? -1 : 0);
	__real_free(block);
}

/* The C library frees the nodes by itself, so only LeakSanitizer would miss one. */
void *__wrap_tsearch(const void *key, void **root, int (*compare)(const void *, const void *))
{
	return !tfind(key, root, compare) && refuses("tsearch", TREE_NODE_BYTES)
		       ? NULL
		       : __real_tsearch(key, root, compare);
}

void *__wrap_mmap(void *at, size_t size, int protection, int flags, int fd, off_t offset)
{
	return refuses("mmap", size) ? MAP_FAILED
				     : __real_mmap(at, size, protection, flags, fd, offset);
}

int __wrap_fcntl(int fd, int command, ...)
{
	va_list arguments;

	va_start(arguments, command);

	void *argument = va_arg(arguments, void *);

	va_end(arguments);
	return command == F_DUPFD_CLOEXEC && refuses("a descriptor", 0)
		       ? -1
		       : __real_fcntl(fd, command, argument);
}
