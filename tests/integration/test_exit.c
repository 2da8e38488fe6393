/* A host program that exits, or takes signals, in the middle of things. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/integration/children.h"
#include "tests/integration/traffic.h"

/* Rounds take the newest and the oldest ABI in turn. */
enum { STATUS = 7, ROUNDS = 2 };

static struct traffic traffic;

/* Runs a program that ends in exit(STATUS). */
static void run_to_exit(void (*program)(int round), int round)
{
	setenv("RAILSCOPE_STATE_DIR", text_format("%s/%d", scratch_dir(), round).s, 1);

	pid_t child = child_fork();

	if (!child) {
		program(round);
		exit(STATUS);
	}
	ck_assert_int_eq(child_wait(child), STATUS);
	ck_assert_int_ne(state_read()->header.exited, 0);
	ck_assert_uint_eq(count_files(text_format("/dev/shm/%d:*", child).s), 0);
}

static int abi_of(int round)
{
	return round % 2 ? NCCL_ABI_OLDEST : NCCL_ABI_NEWEST;
}

static void leave_traffic_running(int round)
{
	traffic_start(&traffic, abi_of(round));
}

TEST_FABRICS(exit_while_another_thread_polls)
{
	for (int round = 0; round < ROUNDS; round++)
		run_to_exit(leave_traffic_running, round);
}

/* Set-up may fail once the process is exiting, and NCCL would then go on to close. */
static void *open_and_close_for_ever(void *plugin)
{
	for (;; traffic.batches++) {
		struct client comm = *(struct client *)plugin;
		struct listener listener = {0};
		void *conn = NULL;

		if (client_init(&comm, COMM_ID, log_to_memory))
			continue;
		if (!client_listen(&comm, 0, listener.handle, &listener.listener))
			client_connect(&comm, 0, listener.handle, &conn);
		OK(client_close_listen(&comm, listener.listener));
		OK(client_finalize(&comm));
	}
	return NULL;
}

static void leave_set_up_running(int round)
{
	sender = plugin_load(abi_of(round));
	pthread_create(&traffic.thread, NULL, open_and_close_for_ever, &sender);
	traffic_await(&traffic);
	usleep(700 * (useconds_t)round);
}

TEST(exit_while_another_thread_opens_and_closes)
{
	use_fabric(ONE_RAIL);
	for (int round = 0; round < 3 * ROUNDS; round++)
		run_to_exit(leave_set_up_running, round);
}

static void finish_and_close(void)
{
	move_one(&traffic.link, MiB);
	pair_close(&traffic.link);
}

static void leave_closing_to_a_handler(int round)
{
	atexit(finish_and_close);
	traffic.link = pair_open(abi_of(round));
}

TEST(an_atexit_handler_may_transfer_and_close)
{
	for (int round = 0; round < ROUNDS; round++)
		run_to_exit(leave_closing_to_a_handler, round);
}

static ssize_t close_on_flush(void *cookie, const char *bytes, size_t size)
{
	(void)cookie, (void)bytes;
	link_close(&traffic.link);
	OK(client_finalize(&sender));
	OK(client_finalize(&receiver));
	return (ssize_t)size;
}

/* exit() flushes streams after all destructors, the plugin's and libfabric's too. */
static void leave_closing_to_the_very_end(int round)
{
	traffic.link = pair_open(abi_of(round));
	post_recv(&traffic.link.rx, 0, MiB);
	fputc('.', fopencookie(NULL, "w", (cookie_io_functions_t){.write = close_on_flush}));
}

TEST(a_close_may_come_after_the_plugins_destructor)
{
	for (int round = 0; round < ROUNDS; round++)
		run_to_exit(leave_closing_to_the_very_end, round);
}

static void exit_at_once(int number)
{
	(void)number;
	exit(STATUS); /* NOLINT(bugprone-signal-handler,cert-sig30-c): as host programs do */
}

static void raise_signal(int level, unsigned long subsystems, const char *file, int line,
			 const char *format, ...)
{
	(void)level, (void)subsystems, (void)file, (void)line, (void)format;
	raise(SIGTERM);
}

static void be_terminated_in_init(int round)
{
	sender = plugin_load(abi_of(round));
	signal(SIGTERM, exit_at_once);
	client_init(&sender, COMM_ID, raise_signal);
	_exit(EXIT_FAILURE);
}

/* The plugin warns of the missing buffer while it holds the communicator's lock. */
static void be_terminated_in_a_call(int round)
{
	struct link link = pair_open(abi_of(round));
	struct client other = plugin_load(abi_of(round));
	void *request = NULL;

	OK(client_init(&other, COMM_ID, raise_signal));
	signal(SIGTERM, exit_at_once);
	client_isend(&sender, link.tx.conn, link.tx.arena, MiB, 0, NULL, &request);
	_exit(EXIT_FAILURE);
}

TEST(exit_from_a_signal_handler_that_interrupts_the_plugin)
{
	use_fabric(ONE_RAIL);
	run_to_exit(be_terminated_in_init, 0);
	run_to_exit(be_terminated_in_a_call, 2);
}

static atomic_ulong interruptions;

static void count_interruption(int number)
{
	(void)number;
	interruptions++;
}

/* A sampling profiler's, which make system calls fail with EINTR. */
TEST(signals_may_interrupt_any_call)
{
	static const struct itimerval often = {{.tv_usec = 200}, {.tv_usec = 200}};

	sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_interruption}, NULL);
	setitimer(ITIMER_REAL, &often, NULL);
	for (int round = 0; round < ROUNDS || interruptions < 100; round++) {
		struct link link = pair_open(0);

		move_many(&link, &mixed_traffic, 30);
		pair_close(&link);
	}
	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}
