/* Pinned memory, and its limit. */
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/verbs/hosts.h"

static uint64_t pinned_bytes(void)
{
	return number_in("/proc/self/status", "VmPin:") * KiB;
}

static void limit_locked_memory(rlim_t bytes)
{
	ck_assert(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}));
}

/* Before any RDMA device is opened, because those refuse a caller whose rights have changed. */
static void drop_privileges(void)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

	ck_assert(!syscall(SYS_capset, &header, none));
}

TEST(a_rail_pins_under_4_mib)
{
	hosts_open();

	struct listener listener = listener_open(&receiver, 1);

	ck_assert_uint_gt(pinned_bytes(), 0);
	ck_assert_uint_lt(pinned_bytes(), 2 * (4 * (size_t)MiB));
	listener_close(&listener);
	hosts_close(&(struct link){0});
}

/* What stays pinned also keeps its key, and a peer could go on writing to it. */
TEST(deregistering_unpins_and_finalizing_leaves_nothing_pinned)
{
	hosts_open();

	struct link link = hosts_link();

	end_map(&link.rx, 256 * (size_t)MiB);

	uint64_t before = pinned_bytes();

	end_deregister(&link.rx);
	ck_assert_uint_le(pinned_bytes(), before - 256 * (size_t)MiB);
	hosts_close(&link);
	UNTIL(!pinned_bytes())
	sleep_ms(10);
}

TEST(a_registration_beyond_the_limit_is_explained_and_nothing_is_lost)
{
	limit_locked_memory(GiB);
	drop_privileges();
	hosts_open();

	struct link link = hosts_link();
	void *more = mmap(NULL, GiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void *memory = NULL;

	GIVES(NCCL_SYSTEM_ERROR, client_register(&sender, link.tx.conn, more, 900 * (size_t)MiB,
						 NCCL_MEMORY_HOST, &memory));

	/* Both arenas are registered on two rails, and the rails' own buffers add a little. */
	size_t total = strtoull(strstr(last_warning().s, " has ") + strlen(" has "), NULL, 10);

	ck_assert_uint_ge(total, 4 * (size_t)ARENA_BYTES);
	ck_assert_uint_lt(total, 5 * (size_t)ARENA_BYTES);
	WARNED("cannot register 943718400 bytes", "rail a0", "bytes registered",
	       "limit on locked memory is 1073741824 bytes", "ulimit -l unlimited");
	move_one(&link, MiB);
	hosts_close(&link);
}

/* Older systems and containers give 64 KiB. */
TEST(a_limit_too_low_for_a_rail_fails_listen_at_once_and_is_explained)
{
	struct listener listener;

	limit_locked_memory(64 * (size_t)KiB);
	drop_privileges();
	hosts_open();
	GIVES(NCCL_SYSTEM_ERROR, client_listen(&receiver, 1, listener.handle, &listener.listener));
	WARNED("cannot open rail b0", "has 0 bytes registered",
	       "limit on locked memory is 65536 bytes", "ulimit -l unlimited");
	hosts_close(&(struct link){0});
}

TEST(a_privileged_process_is_not_held_to_the_limit)
{
	hosts_open();
	limit_locked_memory(64 * (size_t)KiB);

	struct link link = hosts_link();

	move_one(&link, MiB);
	hosts_close(&link);
}
