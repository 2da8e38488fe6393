/* Children of the host program, such as a data loader's workers. */
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "tests/integration/children.h"
#include "tests/integration/traffic.h"

enum { STATUS = 7 };

static const int oldest_and_newest[] = {NCCL_ABI_OLDEST, NCCL_ABI_NEWEST};

enum fate { QUITS, EXITS, EXECS, IS_KILLED, FATE_COUNT };

static void meet(enum fate fate)
{
	if (fate == EXITS)
		exit(STATUS);
	if (fate == EXECS)
		execl("/bin/sh", "sh", "-c", text_format("exit %d", STATUS).s, NULL);
	if (fate == IS_KILLED)
		raise(SIGKILL);
	_exit(fate == QUITS ? STATUS : EXIT_FAILURE);
}

TEST_EACH(children_come_and_go_under_traffic, oldest_and_newest)
{
	struct traffic traffic;

	use_fabric(ONE_RAIL);
	traffic_start(&traffic, oldest_and_newest[_i]);
	for (enum fate fate = 0; fate < FATE_COUNT; fate++) {
		pid_t child = child_fork();

		if (!child)
			meet(fate);
		ck_assert_int_eq(child_wait(child), fate == IS_KILLED ? -SIGKILL : STATUS);
		traffic_await(&traffic);
	}
	traffic_stop(&traffic);
	ck_assert_int_eq(state_read()->header.exited, 0);
	pair_close(&traffic.link);
}

/* As a destructor that the child has inherited might. */
TEST(a_forked_child_may_close_and_finalize_what_is_its_parents)
{
	struct link link = pair_open(0);
	pid_t child = child_fork();

	if (!child)
		_exit(client_close_send(&sender, link.tx.conn) || client_finalize(&sender));
	ck_assert_int_eq(child_wait(child), 0);
	move_one(&link, MiB);
	pair_close(&link);
}

/* A socket that is made in the instant of the fork is missed, hence the further tries. */
TEST(a_forked_child_keeps_the_programs_sockets_and_none_of_the_plugins)
{
	int own = socket(AF_INET, SOCK_STREAM, 0), kept = 0;
	struct link link = pair_open(0);

	for (int tries = 0; tries < 5 && kept != 1; tries++) {
		move_one(&link, 4 * (size_t)MiB);
		ck_assert_uint_gt(count_sockets(NULL), 8);

		pid_t child = child_fork();

		if (!child)
			_exit(fcntl(own, F_GETFD) == 0 ? (int)count_sockets(NULL) : 0);
		kept = child_wait(child);
	}
	ck_assert_int_eq(kept, 1);
	move_one(&link, MiB);
	pair_close(&link);
}

static bool survives_exec(int fd)
{
	return fcntl(fd, F_GETFD) == 0;
}

/* system() and posix_spawn() run no fork handler. */
TEST(the_plugins_sockets_become_close_on_exec)
{
	int own = socket(AF_INET, SOCK_STREAM, 0);

	receiver = comm_open(0);

	struct listener listener = listener_open(&receiver, 0);

	ck_assert_uint_gt(count_sockets(NULL), 1);
	ck_assert_uint_eq(count_sockets(survives_exec), 1);

	struct link link = link_through(&receiver, 0, &listener);

	move_one(&link, MiB);
	UNTIL (count_sockets(survives_exec) == 1)
		sleep_ms(10);
	ck_assert(survives_exec(own));
	link_close(&link);
	comm_close(&receiver);
}

static bool is_kept_by_a_child(int fd)
{
	pid_t child = child_fork();

	if (!child)
		_exit(survives_exec(fd));
	return child_wait(child) == 1;
}

/*
 * The plugin finds its sockets in what an epoll descriptor lists. That is by number, and the
 * number may have gone to something else, at any moment in a busy program.
 */
static bool add_member(int poller, int member)
{
	return !epoll_ctl(poller, EPOLL_CTL_ADD, member, &(struct epoll_event){0});
}

TEST(a_child_keeps_a_socket_that_has_taken_the_number_of_one_of_the_plugins)
{
	int quiet[2], pollers = 0;

	use_fabric(ONE_RAIL);
	ck_assert(!socketpair(AF_UNIX, SOCK_STREAM, 0, quiet));

	int number = dup(quiet[0]), own = socket(AF_INET, SOCK_STREAM, 0);
	struct link link = pair_open(0);

	for (int fd = own + 1; fd < own + 64; fd++)
		pollers += add_member(fd, number);
	ck_assert_int_ge(pollers, 2);
	ck_assert_int_eq(dup2(own, number), number);
	ck_assert(is_kept_by_a_child(number));
	move_one(&link, MiB);
	pair_close(&link);
}

/* It stands at each of the numbers among which the plugin's own come to lie. */
TEST(the_programs_poller_is_not_taken_for_the_plugins)
{
	enum { NUMBERS = 16 };
	int quiet[2], numbers[NUMBERS];

	use_fabric(ONE_RAIL);
	ck_assert(!socketpair(AF_UNIX, SOCK_STREAM, 0, quiet));

	struct client keeper = comm_open(0);
	int poller = epoll_create1(0);

	for (int i = 0; i < NUMBERS; i++)
		ck_assert(add_member(poller, numbers[i] = dup(quiet[0])));
	for (int i = 0; i < NUMBERS; i++)
		close(numbers[i]);
	for (int i = 0; i < NUMBERS; i++) {
		struct client comm = comm_open(0);

		ck_assert_int_eq(fcntl(poller, F_DUPFD, numbers[i]), numbers[i]);
		listener_open(&comm, 0);
		ck_assert(is_kept_by_a_child(numbers[i]));
		comm_close(&comm);
		close(numbers[i]);
	}
	comm_close(&keeper);
}

/* ThreadSanitizer allows no new thread in the child of a process that has several. */
#ifndef __SANITIZE_THREAD__

static void run_own_job(int abi)
{
	struct link link = pair_open(abi);

	move_many(&link, &mixed_traffic, 10);
	pair_end(&link);
}

static void start_afresh_in_a_child(int abi)
{
	struct traffic traffic;

	traffic_start(&traffic, abi);

	pid_t child = child_fork();

	if (!child) {
		run_own_job(abi);
		exit(STATUS);
	}
	ck_assert_int_eq(child_wait(child), STATUS);
	ck_assert_uint_eq(count_files(text_format("%s/state/*", scratch_dir()).s), 2);
	ck_assert_uint_eq(count_files(text_format("/dev/shm/%d:*", child).s), 0);
	traffic_stop(&traffic);
	pair_end(&traffic.link);
}

TEST_FABRICS(a_forked_child_starts_afresh)
{
	start_afresh_in_a_child(0);
}

TEST(a_forked_child_starts_afresh_without_communicator_ids)
{
	use_fabric(ONE_RAIL);
	start_afresh_in_a_child(NCCL_ABI_OLDEST);
}

/*
 * This fork comes just as one thread starts and another ends, and both allocate. AddressSanitizer
 * does not hold its allocator's locks across a fork, so the child may inherit one that is taken.
 */
#ifndef __SANITIZE_ADDRESS__

static atomic_bool in_init;

/* The plugin's first line comes in the middle of its init. */
static void dawdle(int level, unsigned long subsystems, const char *file, int line,
		   const char *format, ...)
{
	(void)level, (void)subsystems, (void)file, (void)line, (void)format;
	if (!atomic_exchange(&in_init, true))
		sleep_ms(100);
}

static void *init_slowly(void *comm)
{
	OK(client_init(comm, COMM_ID, dawdle));
	return NULL;
}

TEST(a_fork_waits_for_an_init_in_another_thread)
{
	struct client comm = plugin_load(0);
	pthread_t thread;

	pthread_create(&thread, NULL, init_slowly, &comm);
	UNTIL (in_init)
		;

	pid_t child = child_fork();

	if (!child) {
		setenv("RAILSCOPE_STATE_DIR", "off", 1);
		run_own_job(0);
		exit(STATUS);
	}
	ck_assert_uint_eq(state_read()->header.live_comms, 1);
	ck_assert_int_eq(child_wait(child), STATUS);
	pthread_join(thread, NULL);
	comm_close(&comm);
}

#endif /* __SANITIZE_ADDRESS__ */
#endif /* __SANITIZE_THREAD__ */
