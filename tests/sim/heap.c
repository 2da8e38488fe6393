#include "tests/sim/heap.h"

#include <stdlib.h>
#include <string.h>

#include "tests/sim/report.h"
#include "tests/sim/world.h"

/* Enough to cover a struct, and not the bulk of a block of buffers. */
enum { RUBBISH_BYTES = 16 * KIB, RUBBISH = 0xa5 };

void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size), *__wrap_realloc(void *block, size_t size);
void __real_free(void *block), __wrap_free(void *block);

long heap_blocks;
unsigned heap_failure_odds;

static bool refuses(size_t size)
{
	if (!one_in(heap_failure_odds))
		return false;
	tell("an allocation of %zu bytes fails", size);
	report->tallies[TALLY_FAILED_CALLS]++;
	return true;
}

static void *counted(void *block)
{
	if (!block)
		abort();
	heap_blocks++;
	return block;
}

void *heap_take(size_t size)
{
	return counted(__real_malloc(MAX(size, 1)));
}

void *__wrap_malloc(size_t size)
{
	return refuses(size) ? NULL : memset(heap_take(size), RUBBISH, MIN(size, RUBBISH_BYTES));
}

void *__wrap_calloc(size_t count, size_t size)
{
	return refuses(count * size) ? NULL : counted(__real_calloc(count, size));
}

void *__wrap_realloc(void *block, size_t size)
{
	if (refuses(size))
		return NULL;
	heap_blocks -= block != NULL;
	return counted(__real_realloc(block, size));
}

void __wrap_free(void *block)
{
	heap_blocks -= block != NULL;
	__real_free(block);
}
