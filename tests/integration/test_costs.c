/* What must not grow with messages, or with connections. */
#include <stdlib.h>

#include "tests/integration/pair.h"

/* Of this thread, which drives both ends. The timer's look at new sockets allocates each second. */
static _Thread_local unsigned long allocations;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

#define EXPORTED __attribute__((visibility("default")))

/* A sanitizer owns the allocator, and calls this. */
EXPORTED void __sanitizer_malloc_hook(const volatile void *block, size_t size);

void __sanitizer_malloc_hook(const volatile void *block, size_t size)
{
	(void)block, (void)size;
	allocations++;
}

#else

/* These stand in for glibc's in the whole process, the plugin and libfabric included. */
#define COUNTED(name, real, parameters, arguments) \
	void *real parameters; \
	__attribute__((visibility("default"))) void *name parameters \
	{ \
		allocations++; \
		return real arguments; \
	}

COUNTED(malloc, __libc_malloc, (size_t size), (size))
COUNTED(calloc, __libc_calloc, (size_t count, size_t size), (count, size))
COUNTED(realloc, __libc_realloc, (void *block, size_t size), (block, size))
COUNTED(aligned_alloc, __libc_memalign, (size_t alignment, size_t size), (alignment, size))

#endif

TEST_FABRICS(messages_allocate_nothing)
{
	enum { MESSAGES = 140 };
	unsigned long at_start = allocations;
	struct link link = pair_open(0);

	ck_assert_msg(allocations > at_start + 10, "allocations are not being counted");

	struct stream tx = stream_open(&link.tx, true, &mixed_traffic);
	struct stream rx = stream_open(&link.rx, false, &mixed_traffic);
	unsigned long made = 1;

	/* Pools may grow, and paths may join, during the first rounds. */
	for (int round = 0; round < 10 && made; round++) {
		unsigned long before = allocations;

		streams_run(&tx, &rx, MESSAGES);
		made = allocations - before;
	}
	ck_assert_uint_eq(made, 0);
	stream_close(&tx);
	stream_close(&rx);
	pair_close(&link);
}

TEST(descriptors_threads_and_probes_do_not_grow_with_connections)
{
	enum { COUNT = 200 };
	static struct link links[COUNT];

	use_fabric(ONE_RAIL);

	struct link link = pair_open(0);

	move_one(&link, MiB);

	size_t descriptors = count_files("/proc/self/fd/*");
	size_t threads = count_files("/proc/self/task/*");
	uint64_t probes = RAIL_TOTAL(probes[PROBE_OK]);
	int64_t started = now();

	for (int i = 0; i < COUNT; i++) {
		links[i] = link_open(&sender, &receiver);
		move_one(&links[i], 20000);
	}

	/* Probes of the path go on meanwhile, so a slow machine sees more of them. */
	uint64_t routine = (uint64_t)((now() - started) / (20 * NS_PER_MS));

	ck_assert_uint_le(count_files("/proc/self/fd/*"), descriptors + 4);
	ck_assert_uint_eq(count_files("/proc/self/task/*"), threads);
	ck_assert_uint_le(RAIL_TOTAL(probes[PROBE_OK]), probes + routine + COUNT / 10);
	for (int i = 0; i < COUNT; i++)
		link_close(&links[i]);
	pair_close(&link);
}

TEST(communicators_share_one_thread)
{
	struct link link = pair_open(0);
	size_t threads = count_files("/proc/self/task/*");
	struct client others[] = {comm_open(0), comm_open(0)};
	struct link other = link_open(&others[0], &others[1]);

	ck_assert_uint_eq(count_files("/proc/self/task/*"), threads);
	link_close(&other);
	comm_close(&others[0]);
	comm_close(&others[1]);
	pair_close(&link);
}
