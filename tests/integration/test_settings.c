/* Settings, and a state directory that is no use. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/integration/pair.h"

static void open_and_close(void)
{
	struct client comm = comm_open(0);

	comm_close(&comm);
}

static const struct {
	const char *name;
	const char *value;
	const char *form;
	const char *fallback;
} malformed[] = {
	{"RAILSCOPE_CONNECT_TIMEOUT", "soon", "ms", "60s"},
	{"RAILSCOPE_PEER_TIMEOUT", "-3s", "ms", "5m"},
	{"RAILSCOPE_STUCK_AFTER", "5 parsecs", "ms", "10s"},
	{"RAILSCOPE_PROBE_TIMEOUT", "1e999", "ms", "1s"},
	{"RAILSCOPE_PROBE_TIMEOUT", "nan", "ms", "1s"},
	{"RAILSCOPE_PROBE_ATTEMPTS", "2.5", "number", "3"},
	{"RAILSCOPE_PROBE_ATTEMPTS", "0", "number", "3"},
	{"RAILSCOPE_MATCH_INTERFACE", "maybe", "strict", "on"},
	{"RAILSCOPE_TRACE", "%s%n", "off", "on"},
};

TEST_EACH(a_malformed_value_is_explained_once_and_init_goes_on, malformed)
{
	setenv(malformed[_i].name, malformed[_i].value, 1);

	struct client first = comm_open(0);

	open_and_close();
	comm_close(&first);
	WARNED_ONCE(malformed[_i].name, malformed[_i].value, malformed[_i].form,
		    malformed[_i].fallback);
}

TEST(case_spaces_and_empty_values_are_tolerated)
{
	setenv("RAILSCOPE_RAILS", " lo , lo ; lo ", 1);
	setenv("RAILSCOPE_CONNECT_TIMEOUT", " 1.5 M ", 1);
	setenv("RAILSCOPE_PEER_TIMEOUT", "120", 1);
	setenv("RAILSCOPE_STUCK_AFTER", "250MS", 1);
	setenv("RAILSCOPE_PROBE_TIMEOUT", "", 1);
	setenv("RAILSCOPE_PROBE_ATTEMPTS", " 5 ", 1);
	setenv("RAILSCOPE_MATCH_INTERFACE", "Strict", 1);
	setenv("RAILSCOPE_TRACE", " OFF", 1);

	struct client comm = comm_open(0);
	int devices = 0;

	OK(client_devices(&comm, &devices));
	ck_assert_int_eq(devices, 2);
	comm_close(&comm);
	NOT_WARNED();
}

static const char *const misspelt[][2] = {
	{"RAILSCOPE_RAIL", "RAILSCOPE_RAILS"},
	{"RAILSCOPE_CONECT_TIMOUT", "RAILSCOPE_CONNECT_TIMEOUT"},
	{"RAILSCOPE_STATEDIR", "RAILSCOPE_STATE_DIR"},
};

TEST_EACH(an_unknown_name_gets_the_nearest_known_one, misspelt)
{
	setenv(misspelt[_i][0], "1", 1);
	open_and_close();
	WARNED_ONCE(misspelt[_i][0], misspelt[_i][1]);
}

static const struct {
	const char *name;
	const char *value;
	const char *culprit;
	const char *what_exists;
	enum init_failure reason;
} unmatched[] = {
	{"RAILSCOPE_RAILS", "absent0", "absent0", "lo", INIT_NO_RAILS},
	{"RAILSCOPE_RAILS", "lo,absent1", "absent1", "lo", INIT_NO_RAILS},
	{"RAILSCOPE_RAILS", "lo,lo,lo,lo,lo,lo,lo,lo,lo", "RAILSCOPE_RAILS", "8", INIT_NO_RAILS},
	{"RAILSCOPE_PROVIDER", "cxi", "cxi", "shm", INIT_NO_PROVIDER},
	{"RAILSCOPE_PROVIDER", "pigeon", "pigeon", "shm", INIT_NO_PROVIDER},
};

TEST_EACH(what_matches_nothing_fails_init_and_lists_what_exists, unmatched)
{
	struct client comm = plugin_load(0);

	setenv(unmatched[_i].name, unmatched[_i].value, 1);

	enum nccl_result result = client_init(&comm, COMM_ID, log_to_memory);
	const struct state_header *header = &state_read()->header;

	ck_assert(result == NCCL_INVALID_USAGE || result == NCCL_SYSTEM_ERROR);
	WARNED_ONCE(unmatched[_i].culprit, unmatched[_i].what_exists);
	ck_assert_uint_eq(header->init_failures[unmatched[_i].reason], 1);
	ck_assert_ptr_nonnull(strstr(header->init_error, unmatched[_i].culprit));
	comm_close(&comm);
}

TEST(rails_on_one_interface_are_numbered)
{
	setenv("RAILSCOPE_RAILS", "lo,lo", 1);

	struct link link = pair_open(0);
	const struct state_file *file = state_read();

	ck_assert_uint_eq(file->header.rail_count, 2);
	ck_assert_str_eq(file->rails[0].name, "lo");
	ck_assert_str_eq(file->rails[1].name, "lo#1");
	pair_close(&link);
}

static const char *const launchers[][4] = {
	{"SLURM_JOB_ID", "4711", "SLURM_PROCID", "12"},
	{"TORCHELASTIC_RUN_ID", "run-a", "RANK", "12"},
	{"PMIX_NAMESPACE", "prterun-1", "OMPI_COMM_WORLD_RANK", "12"},
	{"RAILSCOPE_JOB_ID", "mine", "PMI_RANK", "12"},
};

TEST_EACH(the_job_and_the_rank_come_from_the_launcher, launchers)
{
	for (size_t i = 0; i < sizeof(launchers) / sizeof(launchers[0]); i++) {
		unsetenv(launchers[i][0]);
		unsetenv(launchers[i][2]);
	}
	setenv(launchers[_i][0], launchers[_i][1], 1);
	setenv(launchers[_i][2], launchers[_i][3], 1);
	open_and_close();
	ck_assert_str_eq(state_read()->header.job_id, launchers[_i][1]);
	ck_assert_int_eq(state_read()->header.self.rank, 12);
}

TEST(the_plugin_leaves_the_environment_alone)
{
	struct client comm = plugin_load(0);
	size_t before = 0;
	size_t after = 0;

	while (environ[before])
		before++;

	struct link link = pair_open(0);

	while (environ[after])
		after++;
	ck_assert_uint_eq(after, before);
	pair_close(&link);
	client_unload(&comm);
}
