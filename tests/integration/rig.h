/* A test's process: its settings, the loaded plugin, what that logs and publishes, and waiting. */
#ifndef RAILSCOPE_TESTS_RIG_H
#define RAILSCOPE_TESTS_RIG_H

#include "common/text.h"
#include "state_file.h"
#include "tests/support/pattern.h"
#include "tests/support/suite.h"
#include "tools/client.h"

enum { KiB = 1024, MiB = 1024 * KiB, GiB = 1024 * MiB };
enum { COMM_ID = 0xc0ffee };

/* What the plugin promises its callers. */
enum { EAGER_BYTES = 4096, GROUP = 8, SENDS_IN_FLIGHT = NCCL_RECEIVES_IN_FLIGHT * GROUP };

/* A test starts with a state directory of its own, and four loopback rails or else TEST_RAILS. */
enum fabric { ONE_RAIL, FOUR_RAILS, SHARED_MEMORY, FABRIC_COUNT };

void use_fabric(enum fabric fabric);

/* Where the fabrics end on which two communicators of one process can talk. */
enum fabric fabrics_end(void);

#define TEST_FABRICS_BEFORE(name, end) \
	static void name##_on_a_fabric(void); \
	TEST_RANGE(name, 0, (int)(end)) \
	{ \
		use_fabric((enum fabric)_i); \
		name##_on_a_fabric(); \
	} \
	static void name##_on_a_fabric(void)

#define TEST_FABRICS(name) TEST_FABRICS_BEFORE(name, fabrics_end())
/* For aborts with work in flight, which libfabric's shm does not survive within one process. */
#define TEST_NETWORKS(name) TEST_FABRICS_BEFORE(name, SHARED_MEMORY)

/* `_i` is the version. */
#define TEST_ABIS(name) TEST_RANGE(name, NCCL_ABI_OLDEST, NCCL_ABI_NEWEST + 1)

/* `abi` may be 0, for the newest. */
struct client plugin_load(int abi);
/* Unless the test has chosen one. */
void use_scratch_state_dir(void);
struct client comm_open(int abi);
void comm_close(struct client *comm);

/* Check's own assertions write to a file even when they hold, which is too slow for a poll. */
#define REQUIRE(condition, ...) \
	do { \
		if (!(condition)) \
			ck_abort_msg(__VA_ARGS__); \
	} while (0)

#define GIVES(expected, call) \
	do { \
		enum nccl_result result_ = (call); \
		REQUIRE(result_ == (expected), "%s gave %s; the last warning was: %s", #call, \
			client_result_name(result_), last_warning().s); \
	} while (0)

#define OK(call) GIVES(NCCL_OK, call)

/* Repeats the statement that follows until the condition holds, and fails the test on a hang. */
#define UNTIL(condition) \
	for (int64_t since_ = now(); !(condition); keep_waiting(since_, #condition, __LINE__))

/* Repeats the statement that follows for a while, to show that something does not happen. */
#define FOR_MS(ms) for (int64_t end_ = now() + (ms)*NS_PER_MS; now() < end_; sleep_ms(1))

int64_t now(void);
void sleep_ms(int ms);
void keep_waiting(int64_t since, const char *condition, int line);

void log_to_memory(int level, unsigned long subsystems, const char *file, int line,
		   const char *format, ...);
int warning_count(void);
struct text last_warning(void);
/* If set, the logger calls it, with whatever lock the plugin holds. */
extern void (*during_warning)(void);

/* A warning since the last such check has all of these words; ONCE allows no other warning. */
#define WARNED(...)	 expect_warning(false, (const char *const[]){__VA_ARGS__, NULL})
#define WARNED_ONCE(...) expect_warning(true, (const char *const[]){__VA_ARGS__, NULL})
#define NOT_WARNED()	 REQUIRE(!warning_count(), "a warning: %s", last_warning().s)

void expect_warning(bool alone, const char *const *words);

/* A directory for this test alone; the state directory is `state` within it, and not yet made. */
const char *scratch_dir(void);
/* Reads this process's state file afresh. The result lasts until the next call. */
const struct state_file *state_read(void);

#define RAIL_TOTAL(field) rail_total(offsetof(struct rail_counters, field))
#define COMM_TOTAL(field) comm_total(offsetof(struct comm_counters, field))

uint64_t rail_total(size_t offset);
uint64_t comm_total(size_t offset);

/* How many paths match a shell pattern. */
size_t count_files(const char *pattern);

#endif
