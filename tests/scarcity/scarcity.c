#include "tests/scarcity/scarcity.h"

#include <dirent.h>
#include <errno.h>
#include <libmnl/libmnl.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "tests/support/wrap.h"

enum { PLACES_MAX = 256, BLOCKS_MAX = 4096 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
	const void *caller;
	const char *function;
} places[PLACES_MAX];
static unsigned place_count;

static unsigned armed_place, visits_left;
static bool struck;

/* Not a mere count, because the plugin also frees what the C library has allocated. */
static void *blocks[BLOCKS_MAX];
static unsigned block_count;

#define LOCKED(expression) \
	({ \
		pthread_mutex_lock(&lock); \
		typeof(expression) value = (expression); \
		pthread_mutex_unlock(&lock); \
		value; \
	})

unsigned scarcity_places(void)
{
	return LOCKED(place_count);
}

const char *scarcity_function(unsigned place)
{
	return LOCKED(places[place].function);
}

void scarcity_arm(unsigned place, unsigned visit)
{
	pthread_mutex_lock(&lock);
	armed_place = place;
	visits_left = visit;
	struck = false;
	pthread_mutex_unlock(&lock);
}

bool scarcity_has_struck(void)
{
	return LOCKED(struck);
}

unsigned scarcity_blocks(void)
{
	return LOCKED(block_count);
}

static bool visit(const void *caller, const char *function)
{
	unsigned place = 0;

	while (place < place_count && places[place].caller != caller)
		place++;
	if (place == PLACES_MAX)
		abort();
	place_count += place == place_count;
	places[place].caller = caller;
	places[place].function = function;
	if (place != armed_place || !visits_left || --visits_left)
		return false;
	errno = ENOMEM;
	return struck = true;
}

/* Either may be NULL. Returns the new one. */
static void *replace_block(const void *old, void *new)
{
	for (unsigned i = 0; old && i < block_count; i++) {
		if (blocks[i] == old) {
			blocks[i] = blocks[--block_count];
			break;
		}
	}
	if (new &&block_count == BLOCKS_MAX)
		abort();
	if (new)
		blocks[block_count++] = new;
	return new;
}

#define REFUSES(function) LOCKED(visit(__builtin_return_address(0), #function))

/* NOLINTBEGIN(bugprone-macro-parentheses): these take lists */
#define MAY_FAIL(type, function, failure, parameters, arguments) \
	WRAP(function); \
	type __wrap_##function parameters \
	{ \
		return REFUSES(function) ? (failure) : __real_##function arguments; \
	}

#define ALLOCATOR(function, old, parameters, arguments) \
	WRAP(function); \
	void *__wrap_##function parameters \
	{ \
		return REFUSES(function) \
			       ? NULL \
			       : LOCKED(replace_block(old, __real_##function arguments)); \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

ALLOCATOR(malloc, NULL, (size_t size), (size))
ALLOCATOR(calloc, NULL, (size_t count, size_t size), (count, size))
ALLOCATOR(aligned_alloc, NULL, (size_t alignment, size_t size), (alignment, size))
ALLOCATOR(realloc, block, (void *block, size_t size), (block, size))
ALLOCATOR(reallocarray, block, (void *block, size_t count, size_t size), (block, count, size))

WRAP(free);

void __wrap_free(void *block)
{
	LOCKED(replace_block(block, NULL));
	__real_free(block);
}

WRAP(fi_freeinfo);

/* The plugin may have replaced the address, which libfabric then frees. */
void __wrap_fi_freeinfo(struct fi_info *info)
{
	LOCKED(replace_block(info ? info->src_addr : NULL, NULL));
	__real_fi_freeinfo(info);
}

MAY_FAIL(void *, tsearch, NULL, (const void *key, void **root, __compar_fn_t compare),
	 (key, root, compare))
MAY_FAIL(void *, mmap, MAP_FAILED,
	 (void *at, size_t size, int access, int flags, int fd, off_t from),
	 (at, size, access, flags, fd, from))
MAY_FAIL(char *, realpath, NULL, (const char *path, char *room), (path, room))
MAY_FAIL(FILE *, fopen, NULL, (const char *path, const char *mode), (path, mode))
MAY_FAIL(DIR *, opendir, NULL, (const char *path), (path))
MAY_FAIL(int, scandirat, -1,
	 (int directory, const char *path, struct dirent ***list,
	  int (*filter)(const struct dirent *),
	  int (*compare)(const struct dirent **, const struct dirent **)),
	 (directory, path, list, filter, compare))
MAY_FAIL(int, eventfd, -1, (unsigned count, int flags), (count, flags))
MAY_FAIL(struct mnl_socket *, mnl_socket_open2, NULL, (int bus, int flags), (bus, flags))
MAY_FAIL(int, pthread_create, EAGAIN,
	 (pthread_t * thread, const pthread_attr_t *attributes, void *(*run)(void *),
	  void *argument),
	 (thread, attributes, run, argument))
