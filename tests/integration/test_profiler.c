/* The profiler's tables, as each release of NCCL calls them. tests/production has the real one. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/collectives.h"
#include "plugin/util/numbers.h"
#include "tests/integration/children.h"
#include "tests/support/profiling.h"
#include "tools/install.h"

static void *load_alone(void)
{
	char path[PATH_MAX];

	use_scratch_state_dir();
	ck_assert(install_find("lib/libnccl-profiler-railscope.so", path));

	void *library = dlopen(path, RTLD_NOW);

	ck_assert_msg(library, "%s", dlerror());
	return library;
}

static struct profiled open_alone(void)
{
	return profiled_open(dlsym(load_alone(), "ncclProfiler_v5"), COMM_ID, 5, 8);
}

/* As of a survey that began after this call. */
static const struct comm_collectives *fresh_record(void)
{
	uint64_t goal = state_read()->header.survey_count + 2;
	const struct state_file *file = NULL;

	UNTIL ((file = state_read())->header.survey_count >= goal)
		sleep_ms(20);
	ck_assert_uint_eq(file->activities[file->header.survey_count % 2].collectives_count, 1);
	return file->activities[file->header.survey_count % 2].collectives;
}

static void expect(const struct collective *found, enum operation operation, uint64_t sequence,
		   enum progress progress)
{
	ck_assert_str_eq(text_format("%s %llu %s", operation_name(found->operation),
				     (unsigned long long)found->sequence,
				     progress_name(found->progress))
				 .s,
			 text_format("%s %llu %s", operation_name(operation),
				     (unsigned long long)sequence, progress_name(progress))
				 .s);
}

TEST(the_oldest_unfinished_collective_stays_in_view_while_the_host_runs_ahead)
{
	struct profiled comm = open_alone();

	for (uint64_t sequence = 0; sequence < 1000; sequence++) {
		void *part = profiled_start_part(
			&comm, profiled_enter(&comm, "ReduceScatter", sequence, 3, NULL));

		if (sequence < 900)
			comm.table->stop_event(part);
	}
	profiled_call(&comm, profiled_start_group(&comm), "Reduce", 1, false);

	const struct comm_collectives *record = fresh_record();

	ck_assert(record->id == COMM_ID && record->rank == 5 && record->size == 8 &&
		  record->inside_ns);
	ck_assert_uint_eq(record->entered[OPERATION_REDUCE_SCATTER], 1000);
	ck_assert_uint_eq(record->finished[OPERATION_REDUCE_SCATTER], 900);
	ck_assert_uint_eq(record->latest[0].bytes, 12);
	expect(&record->latest[0], OPERATION_REDUCE_SCATTER, 900, PROGRESS_RUNNING);
	expect(&record->latest[COLLECTIVES_KEPT - 2], OPERATION_REDUCE_SCATTER, 999,
	       PROGRESS_RUNNING);
	expect(&record->latest[COLLECTIVES_KEPT - 1], OPERATION_REDUCE, 0, PROGRESS_CALLED);
}

TEST(a_replay_of_a_graph_has_no_number_and_another_process_s_event_is_ignored)
{
	struct profiled comm = open_alone(), stranger = {comm.table, .context = (void *)8};
	char *own = profiled_enter(&comm, "AllGather", 0, 1,
				   profiled_call(&comm, NULL, "AllGather", 1, true));

	ck_assert_ptr_null(profiled_start_part(&stranger, own + ((size_t)1 << 40)));

	const struct comm_collectives *record = fresh_record();

	ck_assert(record->latest_count == 1 && !record->latest[0].numbered &&
		  !record->entered[OPERATION_ALL_GATHER]);
	expect(&record->latest[0], OPERATION_ALL_GATHER, 0, PROGRESS_ENTERED);
}

/* Each is laid out from NCCL's own header of that version, apart from include/nccl_abi.h. */
TEST_RANGE(the_tables_before_v5_follow_collectives_too, 2, 5)
{
	const struct nccl_profiler_v4 *table =
		dlsym(load_alone(), text_format("ncclProfiler_v%d", _i).s);
	uintptr_t event[16] = {NCCL_EVENT_COLLECTIVE | 0xabcd00, 0, 3},
		  *details = event + (_i == 4 ? 3 : 5);
	void *context, *handle;
	int events;

	if (_i == 4)
		OK(table->init(&context, &events, NULL, COMM_ID, 1, 8, 3, NULL));
	else
		OK(((const struct nccl_profiler_v2 *)table)->init(&context, &events));
	ck_assert_int_eq(events, NCCL_EVENT_COLLECTIVE | NCCL_EVENT_P2P | NCCL_EVENT_TRANSFER);
	event[4] = COMM_ID;
	details[0] = 41;
	details[1] = (uintptr_t) "Broadcast";
	details[4] = 100;
	details[6] = (uintptr_t) "ncclBfloat16";
	OK(table->start_event(context, &handle, (void *)event));

	const struct comm_collectives *record = fresh_record();

	ck_assert(record->id == COMM_ID && record->rank == 3 && record->latest[0].bytes == 200);
	expect(&record->latest[0], OPERATION_BROADCAST, 41, PROGRESS_ENTERED);
	OK(table->finalize(context));
}

TEST(a_call_that_nccl_never_enters_is_over_with_its_group)
{
	struct profiled comm = open_alone();
	void *group = profiled_start_group(&comm);

	profiled_call(&comm, group, "Broadcast", 1, false);
	expect(&fresh_record()->latest[0], OPERATION_BROADCAST, 0, PROGRESS_CALLED);
	comm.table->stop_event(group);
	ck_assert_uint_eq(fresh_record()->latest_count, 0);
}

TEST(only_the_first_call_outlasts_its_group_and_is_then_no_wait)
{
	struct profiled comm = open_alone();

	for (int call = 0; call < 2; call++) {
		void *group = profiled_start_group(&comm);

		profiled_call(&comm, group, "AllReduce", 1, false);
		comm.table->stop_event(group);

		const struct comm_collectives *record = fresh_record();

		ck_assert_uint_eq(collectives_reached(record, OPERATION_ALL_REDUCE), !call);
		ck_assert_ptr_null(collective_awaited(record));
	}
}

static const struct {
	const char *algorithm;
	enum progress progress;
} algorithms[] = {{"COLLNET_DIRECT", PROGRESS_ENTERED},
		  {"NVLS", PROGRESS_ENTERED},
		  {"NVLS_TREE", PROGRESS_RUNNING}};

TEST_EACH(transfers_whose_end_nccl_would_not_tell_are_not_followed, algorithms)
{
	struct profiled comm = open_alone();
	struct nccl_event_v5 event = {
		NCCL_EVENT_COLLECTIVE,
		.details.collective = {0, "AllReduce", .algorithm = algorithms[_i].algorithm}};

	profiled_start_part(&comm, profiled_pass(&comm, &event));
	expect(&fresh_record()->latest[0], OPERATION_ALL_REDUCE, 0, algorithms[_i].progress);
}

TEST(a_part_that_finishes_far_behind_the_host_is_progress)
{
	struct profiled comm = open_alone();
	void *first = profiled_start_part(&comm, profiled_enter(&comm, "AllReduce", 0, 1, NULL));

	for (uint64_t sequence = 1; sequence < 1000; sequence++)
		profiled_start_part(&comm, profiled_enter(&comm, "AllReduce", sequence, 1, NULL));
	fresh_record();
	comm.table->stop_event(first);

	const struct comm_collectives *record = fresh_record();

	ck_assert_int_lt(record->stalled + 100 * NS_PER_MS, record->latest[0].age);
}

TEST(collectives_that_share_a_number_are_replays_of_a_graph)
{
	struct profiled comm = open_alone();

	for (uint64_t i = 0; i < 3; i++)
		profiled_enter(&comm, "AllReduce", MIN(4 + i, 5), 1 + i, NULL);

	const struct collective *latest = fresh_record()->latest;

	ck_assert(latest[0].numbered && !latest[1].numbered && !latest[2].numbered);
}

static const struct state_activity *latest_activity(void)
{
	const struct state_file *file = state_read();

	return &file->activities[file->header.survey_count % 2];
}

static void *finish_parts(void *comm)
{
	struct profiled own = profiled_open(((struct profiled *)comm)->table, COMM_ID + 1, 0, 2);

	for (uint64_t sequence = 0; sequence < 20000; sequence++)
		own.table->stop_event(profiled_start_part(
			&own, profiled_enter(&own, "AllReduce", sequence, 1, NULL)));
	own.table->finalize(own.context);
	return NULL;
}

/* With parts, and as on NVLink without. */
TEST_RANGE(an_ended_communicator_is_dropped_once_another_has_gone_on, 0, 2)
{
	setenv("RAILSCOPE_STUCK_AFTER", "1s", 1);

	struct profiled comm = open_alone();
	uint64_t sequence = 0;
	pthread_t thread;

	ck_assert(!pthread_create(&thread, NULL, finish_parts, &comm) &&
		  !pthread_join(thread, NULL));
	UNTIL (latest_activity()->collectives[1].ended)
		sleep_ms(20);
	UNTIL (latest_activity()->collectives_count == 1) {
		void *collective = profiled_enter(&comm, "AllReduce", sequence++, 1, NULL);

		if (!_i)
			comm.table->stop_event(profiled_start_part(&comm, collective));
		sleep_ms(20);
	}
}

struct helper {
	const struct profiled *comm;
	void *collective;
};

static void *run_parts(void *context)
{
	const struct helper *helper = context;

	for (int i = 0; i < 200000; i++)
		helper->comm->table->stop_event(
			profiled_start_part(helper->comm, helper->collective));
	return NULL;
}

TEST(three_progress_threads_lose_no_part_of_one_collective)
{
	struct profiled comm = open_alone();
	struct helper helper = {&comm, profiled_enter(&comm, "AllReduce", 0, 1, NULL)};
	void *last = profiled_start_part(&comm, helper.collective);
	pthread_t threads[2];

	for (size_t i = 0; i < COUNT_OF(threads); i++)
		ck_assert(!pthread_create(&threads[i], NULL, run_parts, &helper));
	run_parts(&helper);
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		pthread_join(threads[i], NULL);
	expect(&fresh_record()->latest[0], OPERATION_ALL_REDUCE, 0, PROGRESS_RUNNING);
	comm.table->stop_event(last);
	expect(&fresh_record()->latest[0], OPERATION_ALL_REDUCE, 0, PROGRESS_FINISHED);
}

TEST(a_child_of_a_profiled_process_leaves_its_parent_s_file_alone)
{
	struct profiled comm = open_alone();
	pid_t child = child_fork();

	if (!child) {
		comm.table->finalize(comm.context);
		exit(3);
	}
	ck_assert_int_eq(child_wait(child), 3);
	ck_assert(!fresh_record()->ended && !state_read()->header.exited);
}

static void on_bus_error(int number)
{
	_exit(number);
}

TEST(a_fault_of_the_program_s_own_reaches_its_own_handler)
{
	pid_t child = child_fork();

	if (!child) {
		signal(SIGBUS, on_bus_error);
		open_alone();

		volatile char *beyond =
			mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0);

		*beyond = 1;
		_exit(0);
	}
	ck_assert_int_eq(child_wait(child), SIGBUS);
}
