#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "plugin/telemetry/slots.h"
#include "plugin/telemetry/state.h"
#include "plugin/util/settings.h"
#include "tests/support/suite.h"

TEST(a_slot_counts_on_for_the_next_user_of_its_rail_or_id)
{
	ck_assert(state_open());

	struct state_rail_slot *rail = slots_claim_rail(&(struct state_rail){"eth0", .device = 0});
	struct state_comm_slot *comm = slots_claim_comm(7);

	rail->counters.sent_bytes = comm->counters.sent_bytes = 5;
	ck_assert_ptr_ne(slots_claim_rail(&(struct state_rail){"eth0", .device = 0}), rail);
	slots_release_rail(rail);
	slots_release_comm(comm);
	ck_assert_ptr_ne(slots_claim_rail(&(struct state_rail){"eth0", .device = 1}), rail);
	ck_assert_ptr_ne(slots_claim_comm(8), comm);
	ck_assert_uint_eq(
		slots_claim_rail(&(struct state_rail){"eth0", .device = 0})->counters.sent_bytes,
		5);
	ck_assert_uint_eq(slots_claim_comm(7)->counters.sent_bytes, 5);
}

TEST(a_named_slot_goes_to_another_id_only_long_after_its_end)
{
	ck_assert(state_open());
	for (uint64_t id = 1; id <= STATE_NAMED_COMMS; id++)
		slots_claim_comm(id)->counters.sent_bytes = id;
	slots_release_comm(&state->comm_slots[3]);
	ck_assert_ptr_eq(slots_claim_comm(1000), &state->comm_slots[STATE_NAMED_COMMS]);

	state->comm_slots[3].ended = 1;
	ck_assert_ptr_eq(slots_claim_comm(1001), &state->comm_slots[3]);
	ck_assert(state->comm_slots[3].id == 1001 && !state->comm_slots[3].counters.sent_bytes);
}

/* Returns a descriptor of it. Files with higher numbers are newer. */
static int add_file(int number)
{
	char path[SETTING_BYTES + 32];

	snprintf(path, sizeof(path), "%s/%016x" STATE_FILE_SUFFIX, settings.state_dir, number);

	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0644);

	ck_assert(!futimens(fd, (struct timespec[]){{.tv_sec = number}, {.tv_sec = number}}));
	return fd;
}

static bool is_linked(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 && status.st_nlink;
}

TEST(a_new_process_removes_the_oldest_files_of_ended_ones)
{
	char pattern[SETTING_BYTES + 8];
	int files[41];
	glob_t left;

	snprintf(settings.state_dir, sizeof(settings.state_dir), "/tmp/railscope-unit-XXXXXX");
	ck_assert(mkdtemp(settings.state_dir));
	for (int i = 1; i <= 40; i++)
		files[i] = add_file(i);
	ck_assert(!fcntl(files[1], F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}));

	ck_assert(state_open());
	for (int i = 1; i <= 40; i++)
		ck_assert_int_eq(is_linked(files[i]), i == 1 || i > 8);

	snprintf(pattern, sizeof(pattern), "%s/*", settings.state_dir);
	ck_assert(!glob(pattern, 0, NULL, &left));
	for (size_t i = 0; i < left.gl_pathc; i++)
		unlink(left.gl_pathv[i]);
	globfree(&left);
	ck_assert(!rmdir(settings.state_dir));
}
