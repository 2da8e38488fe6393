/*
 * Whatever is wrong with the state directory costs at most one warning. tests/e2e/test_library.py
 * has the ones that need a mount: read-only, and full.
 */
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/integration/traffic.h"

enum { SOMEBODY = 54321, NOBODY = 65534 };

static void run_a_job_with_state_in(const char *directory)
{
	use_fabric(ONE_RAIL);
	setenv("RAILSCOPE_STATE_DIR", directory, 1);
	for (int round = 0; round < 2; round++) {
		struct link link = pair_open(0);

		move_many(&link, &mixed_traffic, 10);
		pair_end(&link);
	}
}

TEST(a_missing_state_directory_is_made)
{
	run_a_job_with_state_in(text_format("%s/new", scratch_dir()).s);
	ck_assert_uint_eq(COMM_TOTAL(sent_messages), 20);
	NOT_WARNED();
}

TEST(a_state_directory_that_cannot_be_made_costs_one_warning)
{
	run_a_job_with_state_in("/dev/null/state");
	WARNED_ONCE("/dev/null/state", "Not a directory");
}

TEST(the_state_file_can_be_turned_off)
{
	ck_assert(!chdir(scratch_dir()));
	run_a_job_with_state_in("off");
	ck_assert_uint_eq(count_files("*"), 0);
	NOT_WARNED();
}

TEST(a_limit_on_file_size_costs_one_warning)
{
	struct rlimit limit;

	getrlimit(RLIMIT_FSIZE, &limit);
	limit.rlim_cur = sizeof(struct state_file) - 1;
	ck_assert(!setrlimit(RLIMIT_FSIZE, &limit));
	run_a_job_with_state_in(scratch_dir());
	WARNED_ONCE("too large");
}

static void remove_state_directory(void)
{
	glob_t found;

	ck_assert(!chdir(scratch_dir()) && !glob("state/*", 0, NULL, &found));
	ck_assert(!unlink(found.gl_pathv[0]) && !rmdir("state"));
	globfree(&found);
}

TEST(a_state_directory_that_is_removed_under_way_costs_one_warning)
{
	struct traffic traffic;

	use_fabric(ONE_RAIL);
	traffic_start(&traffic, 0);
	remove_state_directory();
	UNTIL (warning_count())
		sleep_ms(5);
	traffic_stop(&traffic);
	pair_end(&traffic.link);

	/* It is made again once no communicator is left, and one may linger for seconds. */
	for (int tries = 0; !count_files("state/*"); tries++) {
		ck_assert_int_lt(tries, 4);
		sleep_ms(3000 * tries);
		run_a_job_with_state_in(text_format("%s/state", scratch_dir()).s);
	}
	WARNED_ONCE("removed", "/state");
}

/* Root gives it to another user. Anybody else can only play both parts. */
static void give_away(const char *path)
{
	ck_assert(geteuid() || !lchown(path, SOMEBODY, SOMEBODY));
}

/* Root may use any directory. Needs the plugin loaded, as the checkout may be root's alone. */
static void become_ordinary(void)
{
	plugin_load(0);
	ck_assert(geteuid() || !seteuid(NOBODY));
}

static void make_file(const char *path, mode_t mode)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, mode);

	ck_assert(write(fd, "mine", 4) == 4 && !close(fd));
}

/* More than a starting process leaves of its user's ended files, so that it sweeps. */
enum { PLANTED = 50 };

static void plant(int number)
{
	struct text path = text_format("state/%016x" STATE_FILE_SUFFIX, number);

	if (number % 5 == 0)
		ck_assert(!symlink("../precious", path.s));
	else if (number % 5 == 1)
		ck_assert(!symlink(basename(path.s), path.s));
	else if (number % 5 == 2)
		ck_assert(!mkfifo(path.s, 0666));
	else if (number % 5 == 3)
		ck_assert(!mkdir(path.s, 0777));
	else
		make_file(path.s, number % 2 ? 0 : 06777);
	give_away(path.s);
}

static const mode_t shared_modes[] = {01777, 0777};

TEST_EACH(what_another_user_has_planted_is_left_alone, shared_modes)
{
	struct stat precious;

	ck_assert(!chdir(scratch_dir()) && !mkdir("state", 0));
	ck_assert(!chmod("state", shared_modes[_i]));
	make_file("precious", 0600);
	for (int number = 0; number < PLANTED; number++)
		plant(number);
	give_away("state");

	run_a_job_with_state_in("state");
	NOT_WARNED();
	ck_assert_uint_eq(count_files("state/*"), PLANTED + 1);
	ck_assert(!stat("precious", &precious) && precious.st_size == 4);
}

TEST(a_fifo_in_place_of_the_state_directory_costs_one_warning)
{
	ck_assert(!chdir(scratch_dir()) && !mkfifo("state", 0666));
	run_a_job_with_state_in("state");
	WARNED_ONCE("Not a directory");
}

static const char *const link_spellings[] = {"state", "state/"};

TEST_EACH(only_a_link_that_root_or_the_user_made_is_followed, link_spellings)
{
	ck_assert(!chdir(scratch_dir()) && !mkdir("home", 0700) && !symlink("home", "state"));
	give_away("state");
	run_a_job_with_state_in(link_spellings[_i]);
	ck_assert_uint_eq(count_files("home/*"), geteuid() ? 1 : 0);
	if (!geteuid())
		WARNED_ONCE("symbolic link", "another user");
	NOT_WARNED();
}

static const mode_t closed_modes[] = {0, 0555, 0333};

TEST_EACH(a_state_directory_that_shuts_the_user_out_costs_one_warning, closed_modes)
{
	ck_assert(!chdir(scratch_dir()) && !mkdir("state", 0) && !chmod("state", closed_modes[_i]));
	give_away("state");
	become_ordinary();
	run_a_job_with_state_in("state");
	ck_assert(!seteuid(getuid()) && !chmod("state", 0700));
	WARNED_ONCE("Permission denied");
}

static const mode_t masks[] = {0, 077};

TEST_EACH(whatever_the_umask_others_can_read_the_state_file_and_not_write_it, masks)
{
	struct stat directory, file;
	glob_t found;

	ck_assert(!chdir(scratch_dir()));
	umask(masks[_i]);
	run_a_job_with_state_in("state");
	ck_assert(!glob("state/*", 0, NULL, &found));
	ck_assert(!stat("state", &directory) && !stat(found.gl_pathv[0], &file));
	ck_assert_uint_eq(directory.st_mode & ALLPERMS, 01777);
	ck_assert_uint_eq(file.st_mode & ALLPERMS, 0644);
	globfree(&found);
}
