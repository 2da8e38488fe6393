/* Pinned memory, and its limit. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/verbs/hosts.h"

enum { NOBODY = 65534 };

static uint64_t pinned_bytes(void)
{
	return number_in("/proc/self/status", "VmPin:") * KiB;
}

static void limit_locked_memory(rlim_t bytes)
{
	ck_assert(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}));
}

/* Root may exceed the limit. */
static void become_nobody(void)
{
	ck_assert(!setuid(NOBODY));
}

/* What stays pinned also keeps its key, and a peer could go on writing to it. */
TEST(deregistering_unpins_and_finalizing_leaves_nothing_pinned)
{
	hosts_open();

	struct link link = hosts_link();

	/* Endpoints open and close meanwhile, and those are smaller. */
	end_map(&link.rx, 256 * (size_t)MiB);

	uint64_t before = pinned_bytes();

	end_deregister(&link.rx);
	ck_assert_uint_lt(pinned_bytes(), before - 256 * (size_t)MiB);
	hosts_close(&link);
	UNTIL(!pinned_bytes())
	sleep_ms(10);
}

TEST(a_registration_beyond_the_limit_is_explained_and_nothing_is_lost)
{
	hosts_open();
	limit_locked_memory(GiB);
	become_nobody();

	struct link link = hosts_link();
	void *more = mmap(NULL, GiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void *memory = NULL;

	GIVES(NCCL_SYSTEM_ERROR, client_register(&sender, link.tx.conn, more, 500 * (size_t)MiB,
						 NCCL_MEMORY_HOST, &memory));
	/* Two arenas on two rails each are 268,435,456 bytes, and the rails' buffers add a little.
	 */
	WARNED("cannot register 524288000 bytes", "rail a0", "has 27", "bytes registered",
	       "limit on locked memory is 1073741824 bytes", "ulimit -l unlimited");
	move_one(&link, MiB);
	hosts_close(&link);
}

/* 8 MiB is what most systems give. */
TEST(a_limit_too_low_for_a_rail_fails_listen_at_once_and_is_explained)
{
	struct listener listener;

	hosts_open();
	limit_locked_memory(8 * (size_t)MiB);
	become_nobody();
	GIVES(NCCL_SYSTEM_ERROR, client_listen(&receiver, 1, listener.handle, &listener.listener));
	WARNED("cannot open rail b0", "needs 104595456 bytes", "has 0 bytes registered",
	       "limit on locked memory is 8388608 bytes", "ulimit -l unlimited");
	hosts_close(&(struct link){0});
}

TEST(a_privileged_process_is_not_held_to_the_limit)
{
	hosts_open();
	limit_locked_memory(8 * (size_t)MiB);

	struct link link = hosts_link();

	move_one(&link, MiB);
	hosts_close(&link);
}
