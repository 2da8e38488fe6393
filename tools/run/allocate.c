#include "tools/run/allocate.h"

#include <err.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "common/options.h"
#include "common/text.h"

void *must_allocate(size_t count, size_t size)
{
	void *memory = calloc(count ? count : 1, size);

	if (!memory)
		errx(EXIT_CANNOT_RUN, "out of memory");
	return memory;
}

void *shared_alloc(size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(EXIT_CANNOT_RUN, "cannot map %s", text_bytes(bytes).s);
	return memory;
}

void shared_free(void *memory, size_t bytes)
{
	munmap(memory, bytes);
}
