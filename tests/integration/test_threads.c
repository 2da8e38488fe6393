/* NCCL's service and progress threads, and what happens when they fall silent. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/integration/children.h"
#include "tests/integration/pair.h"

static const size_t quiet_sizes[] = {8, EAGER_BYTES + 1, 8 * (size_t)MiB};

TEST_FABRICS(a_receive_finishes_although_the_sender_makes_no_call_after_isend)
{
	struct link link = pair_open(0);

	for (size_t i = 0; i < 3; i++) {
		void *receive = post_recv(&link.rx, 0, quiet_sizes[i]);
		void *send = post_send(&link.tx, 0, quiet_sizes[i], 0, i);

		await(&link.rx, receive);
		expect_message(&link.rx, 0, quiet_sizes[i], quiet_sizes[i], i);
		await(&link.tx, send);
	}
	pair_close(&link);
}

TEST_FABRICS(a_send_finishes_although_the_receiver_makes_no_call_after_irecv)
{
	struct link link = pair_open(0);

	for (size_t i = 0; i < 3; i++) {
		void *receive = post_recv(&link.rx, 0, quiet_sizes[i]);

		await(&link.tx, post_send(&link.tx, 0, quiet_sizes[i], 0, i));
		await(&link.rx, receive);
		expect_message(&link.rx, 0, quiet_sizes[i], quiet_sizes[i], i);
	}
	pair_close(&link);
}

TEST_FABRICS(data_moves_although_neither_side_makes_a_call)
{
	struct link link = pair_open(0);
	void *receive = post_recv(&link.rx, 0, 8 * (size_t)MiB);
	void *send = post_send(&link.tx, 0, 8 * (size_t)MiB, 0, 1);

	UNTIL (RAIL_TOTAL(received_bytes) == 8 * (size_t)MiB)
		sleep_ms(5);
	await_both(&link, send, receive);
	expect_message(&link.rx, 0, 8 * (size_t)MiB, 8 * (size_t)MiB, 1);
	pair_close(&link);
}

/*
 * Two ranks, each with NCCL's two threads. While the progress threads stream both ways, the
 * service threads register memory on those same connections, and make and close others.
 */
enum { ROUNDS = 20 };

static struct rank {
	struct client comm;
	struct listener listener;
	struct link link;
	struct rank *peer;
	pthread_t service;
} ranks[2];

static pthread_barrier_t both_ranks;
static atomic_bool service_done;
static _Atomic uint64_t last_batch = UINT64_MAX;

static struct link exchange_connections(struct rank *rank)
{
	struct link link = {.tx.comm = &rank->comm, .rx.comm = &rank->comm};

	rank->listener = listener_open(&rank->comm, 0);
	pthread_barrier_wait(&both_ranks);

	struct listener theirs = rank->peer->listener;

	UNTIL (link.tx.conn &&link.rx.conn) {
		if (!link.tx.conn)
			OK(client_connect(&rank->comm, 0, theirs.handle, &link.tx.conn));
		if (!link.rx.conn)
			OK(client_accept(&rank->comm, rank->listener.listener, &link.rx.conn));
	}
	listener_close(&rank->listener);
	pthread_barrier_wait(&both_ranks);
	return link;
}

static void *progress(void *argument)
{
	struct rank *rank = argument;
	struct stream tx = stream_open(&rank->link.tx, true, &mixed_traffic);
	struct stream rx = stream_open(&rank->link.rx, false, &mixed_traffic);

	/* A rank can be one batch ahead of its peer, so the first to see the end allows for one. */
	for (uint64_t batch = 1; batch <= last_batch; batch++) {
		uint64_t undecided = UINT64_MAX;

		if (service_done)
			atomic_compare_exchange_strong(&last_batch, &undecided, batch + 1);
		streams_run(&tx, &rx, 20);
	}
	stream_close(&tx);
	stream_close(&rx);
	return NULL;
}

static void *serve(void *argument)
{
	struct rank *rank = argument;
	struct nccl_properties_v12 properties;
	pthread_t progress_thread;

	OK(client_init(&rank->comm, COMM_ID, log_to_memory));
	rank->link = exchange_connections(rank);
	pthread_create(&progress_thread, NULL, progress, rank);

	for (int round = 0; round < ROUNDS; round++) {
		struct link busy = rank->link;
		struct link fresh = exchange_connections(rank);

		end_map(&busy.tx, MiB);
		end_map(&busy.rx, MiB);
		OK(client_properties(&rank->comm, 0, &properties));
		link_close(&fresh);
		end_map(&busy.tx, 0);
		end_map(&busy.rx, 0);
	}
	pthread_barrier_wait(&both_ranks);
	service_done = true;
	pthread_join(progress_thread, NULL);
	link_close(&rank->link);
	comm_close(&rank->comm);
	return NULL;
}

static void run_both_ranks(int abi)
{
	pthread_barrier_init(&both_ranks, NULL, 2);
	for (int i = 0; i < 2; i++)
		ranks[i] = (struct rank){plugin_load(abi), .peer = &ranks[1 - i]};
	for (int i = 0; i < 2; i++)
		pthread_create(&ranks[i].service, NULL, serve, &ranks[i]);
	for (int i = 0; i < 2; i++)
		pthread_join(ranks[i].service, NULL);
	ck_assert_uint_ge(COMM_TOTAL(received_messages), 80);
	NOT_WARNED();
}

TEST_FABRICS(service_and_progress_threads_overlap)
{
	run_both_ranks(0);
}

TEST(service_and_progress_threads_overlap_without_communicator_ids)
{
	run_both_ranks(6);
}

static void *make_link(void *link)
{
	*(struct link *)link = link_open(&sender, &receiver);
	return NULL;
}

/* Before v11 a communicator belongs to the thread that first called, which may end first. */
TEST(a_connection_outlives_the_thread_that_made_it)
{
	struct link link;
	pthread_t thread;

	sender = receiver = comm_open(8);
	pthread_create(&thread, NULL, make_link, &link);
	pthread_join(thread, NULL);
	move_many(&link, &mixed_traffic, 30);
	link_close(&link);
	NOT_WARNED();
}

static void *listen_and_end(void *listener)
{
	*(struct listener *)listener = listener_open(&receiver, 0);
	return NULL;
}

static struct listener listen_in_a_thread(void)
{
	struct listener listener;
	pthread_t thread;

	sender = receiver = comm_open(8);
	pthread_create(&thread, NULL, listen_and_end, &listener);
	pthread_join(thread, NULL);
	return listener;
}

TEST(a_listener_outlives_the_thread_that_made_it)
{
	struct listener listener = listen_in_a_thread();

	sleep_ms(50);

	struct link link = link_through(&sender, 0, &listener);

	listener_close(&listener);
	move_one(&link, MiB);
	link_close(&link);
	NOT_WARNED();
}

TEST(such_a_listener_outlives_a_suspension_of_the_job)
{
	setenv("RAILSCOPE_CONNECT_TIMEOUT", "2s", 1);

	struct listener listener = listen_in_a_thread();
	pid_t scheduler = child_fork();

	if (!scheduler) {
		kill(getppid(), SIGSTOP);
		sleep_ms(2200);
		_exit(kill(getppid(), SIGCONT));
	}
	ck_assert_int_eq(child_wait(scheduler), 0);
	sleep_ms(50);
	ck_assert_uint_eq(state_read()->header.live_comms, 1);
	listener_close(&listener);
}

static uint32_t paths_in_state_file(void)
{
	const struct state_file *file = state_read();

	return file->surveys[file->header.survey_count % 2].path_count;
}

static void watch_paths(void)
{
	FOR_MS (3 * STATE_HEARTBEAT_MS)
		REQUIRE(paths_in_state_file() >= 2, "the state file has lost a worker's paths");
}

TEST(a_call_that_is_held_up_does_not_empty_the_state_file)
{
	use_fabric(ONE_RAIL);

	struct link link = pair_open(0);
	void *request = NULL;
	char stray;

	UNTIL (paths_in_state_file() >= 2)
		sleep_ms(10);
	during_warning = watch_paths;
	GIVES(NCCL_INVALID_ARGUMENT,
	      client_isend(link.tx.comm, link.tx.conn, &stray, MiB, 0, link.tx.memory, &request));
	WARNED_ONCE("does not lie in the registered memory");
	pair_close(&link);
}
