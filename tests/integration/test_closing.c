/* Closing, aborting and finalizing, at any moment. */
#include <sys/mman.h>

#include "tests/integration/pair.h"

enum { HUGE = 16 * MiB };

/* NCCL 2.14 does this when it aborts during set-up. */
TEST(closing_nothing_succeeds)
{
	struct client comm = comm_open(6);

	OK(client_close_send(&comm, NULL));
	OK(client_close_recv(&comm, NULL));
	OK(client_close_listen(&comm, NULL));
	NOT_WARNED();
}

/* Polls the sender until it has noticed that the receiver gave up, or has finished regardless. */
static void drain_sender(const struct link *link, void *send)
{
	enum nccl_result result = await_error(&link->tx, send);

	if (result)
		GIVES(NCCL_REMOTE_ERROR, result);
}

static void close_after_an_abort(struct link *link)
{
	pair_end(link);
	ck_assert_uint_eq(COMM_TOTAL(requests_in_flight), 0);
	ck_assert_uint_eq(COMM_TOTAL(registered_bytes), 0);
}

/* On abort NCCL deregisters, frees the buffers, and only then closes. */
TEST_NETWORKS(nothing_is_written_after_deregistration_under_a_message_in_flight)
{
	struct link link = pair_open(0);
	void *receive = post_recv(&link.rx, 0, HUGE);
	void *send = post_send(&link.tx, 0, HUGE, 0, 1);

	is_done(&link.rx, receive, NULL);
	end_deregister(&link.rx);
	poison_fill(link.rx.arena, HUGE);
	drain_sender(&link, send);
	sleep_ms(50);
	ck_assert(poison_intact(link.rx.arena, HUGE));
	close_after_an_abort(&link);
}

static const size_t late_sizes[] = {100, MiB};

TEST_EACH(nothing_is_written_to_a_posted_buffer_after_deregistration, late_sizes)
{
	struct link link = pair_open(0);
	enum nccl_result result = NCCL_OK;
	void *send = NULL;

	ck_assert(!is_done(&link.rx, post_recv(&link.rx, 0, MiB), NULL));
	sleep_ms(10);
	end_deregister(&link.rx);
	UNTIL (send || result)
		result = client_isend(&sender, link.tx.conn, link.tx.arena, late_sizes[_i], 0,
				      link.tx.memory, &send);
	if (!result)
		drain_sender(&link, send);
	sleep_ms(50);
	ck_assert(poison_intact(link.rx.arena, MiB));
	close_after_an_abort(&link);
}

/* The receiver must get the right bytes or an error, and never what the memory holds later. */
TEST_NETWORKS(nothing_is_read_after_deregistration_under_a_half_sent_message)
{
	struct link link = pair_open(0);
	void *receive = post_recv(&link.rx, 0, HUGE);

	post_send(&link.tx, 0, HUGE, 0, 1);
	end_deregister(&link.tx);
	poison_fill(link.tx.arena, HUGE);
	end_map(&link.tx, 0);
	OK(client_close_send(&sender, link.tx.conn));
	link.tx.conn = NULL;

	enum nccl_result result = await_error(&link.rx, receive);

	if (result)
		GIVES(NCCL_REMOTE_ERROR, result);
	else
		expect_message(&link.rx, 0, HUGE, HUGE, 1);
	close_after_an_abort(&link);
}

TEST_NETWORKS(an_abort_of_one_connection_spares_its_neighbour)
{
	struct link link = pair_open(0);
	struct link doomed = link_open(&sender, &receiver);
	void *receive = post_recv(&link.rx, 0, HUGE);
	void *send = post_send(&link.tx, 0, HUGE, 0, 1);

	post_recv(&doomed.rx, 0, 8 * (size_t)MiB);
	post_send(&doomed.tx, 0, 8 * (size_t)MiB, 0, 2);
	end_deregister(&doomed.rx);
	link_close(&doomed);

	ck_assert_uint_eq(await_both(&link, send, receive), HUGE);
	expect_message(&link.rx, 0, HUGE, HUGE, 1);
	move_many(&link, &mixed_traffic, 30);
	close_after_an_abort(&link);
}

TEST_NETWORKS(finalizing_one_communicator_spares_the_others)
{
	struct link link = pair_open(0);
	struct client others[] = {comm_open(0), comm_open(0)};
	struct link doomed = link_open(&others[0], &others[1]);
	void *receive = post_recv(&link.rx, 0, 8 * (size_t)MiB);
	void *send = post_send(&link.tx, 0, 8 * (size_t)MiB, 0, 1);

	post_recv(&doomed.rx, 0, 8 * (size_t)MiB);
	post_send(&doomed.tx, 0, 8 * (size_t)MiB, 0, 2);
	comm_close(&others[1]);
	comm_close(&others[0]);
	munmap(doomed.rx.arena, ARENA_BYTES);
	munmap(doomed.tx.arena, ARENA_BYTES);

	await_both(&link, send, receive);
	expect_message(&link.rx, 0, 8 * (size_t)MiB, 8 * (size_t)MiB, 1);
	close_after_an_abort(&link);
}

/* The last acknowledgements may be late on a busy machine, so one round of a few must show it. */
TEST(ranks_that_finalize_together_leave_nothing_to_the_timer)
{
	bool lingered = true;

	use_fabric(ONE_RAIL);
	for (int round = 0; round < 4 && lingered; round++) {
		struct link link = pair_open(0);

		move_many(&link, &mixed_traffic, 10);
		pair_close(&link);
		lingered = state_read()->header.live_comms;
		UNTIL (!state_read()->header.live_comms)
			;
	}
	ck_assert(!lingered);
}

/* A rank that has finished closes and finalizes, however far behind its peer is. */
TEST_FABRICS(what_was_sent_arrives_after_the_sender_has_gone)
{
	struct link link = pair_open(0);
	void *receive = post_recv(&link.rx, 0, MiB);

	await(&link.tx, post_send(&link.tx, 0, MiB, 0, 1));
	await(&link.tx, post_send(&link.tx, 0, 100, 0, 2));
	link_close(&(struct link){.tx = link.tx});
	comm_close(&sender);
	sleep_ms(50);

	ck_assert_uint_eq(await(&link.rx, receive), MiB);
	expect_message(&link.rx, 0, MiB, MiB, 1);
	ck_assert_uint_eq(await(&link.rx, post_recv(&link.rx, 0, MiB)), 100);
	expect_message(&link.rx, 0, 100, MiB, 2);
	link_close(&(struct link){.rx = link.rx});
	comm_close(&receiver);
	NOT_WARNED();
}

TEST_FABRICS(a_send_finishes_although_the_receiver_has_it_and_has_gone)
{
	struct link link = pair_open(0);
	void *receive = post_recv(&link.rx, 0, MiB);
	void *send = post_send(&link.tx, 0, MiB, 0, 1);

	await(&link.rx, receive);
	link_close(&(struct link){.rx = link.rx});
	comm_close(&receiver);
	sleep_ms(50);

	ck_assert_uint_eq(await(&link.tx, send), MiB);
	link_close(&(struct link){.tx = link.tx});
	comm_close(&sender);
	NOT_WARNED();
}

TEST_FABRICS(a_receive_fails_for_good_when_the_sender_closes)
{
	struct link link = pair_open(0);
	void *receive = post_recv(&link.rx, 0, MiB);

	link_close(&(struct link){.tx = link.tx});
	for (int again = 0; again < 3; again++)
		GIVES(NCCL_REMOTE_ERROR, await_error(&link.rx, receive));
	WARNED_ONCE("closed");
	pair_close(&(struct link){.rx = link.rx});
}

TEST_FABRICS(a_send_fails_for_good_when_the_receiver_closes)
{
	struct link link = pair_open(0);
	enum nccl_result result = NCCL_OK;
	void *send = NULL;

	link_close(&(struct link){.rx = link.rx});
	for (int again = 0; again < 3; again++, result = NCCL_OK) {
		UNTIL (result || send)
			result = client_isend(&sender, link.tx.conn, link.tx.arena, MiB, 0,
					      link.tx.memory, &send);
		GIVES(NCCL_REMOTE_ERROR, result);
	}
	WARNED_ONCE("closed");
	pair_close(&(struct link){.tx = link.tx});
}

/* An abort during set-up makes no close call at all. Each round gets one call further. */
TEST_FABRICS(finalize_reclaims_half_made_connections)
{
	struct link link = pair_open(0);

	pair_close(&link);

	size_t descriptors = count_files("/proc/self/fd/*");
	void *tx = NULL;
	void *rx = NULL;

	for (int calls = 1; !tx || !rx; calls += 1 + calls / 4) {
		struct client comms[] = {comm_open(0), comm_open(0)};
		struct listener listener = listener_open(&comms[1], 0);

		tx = rx = NULL;
		for (int call = 0; call < calls && (!tx || !rx); call++) {
			if (call % 2 == 0 && !tx)
				OK(client_connect(&comms[0], 0, listener.handle, &tx));
			if (call % 2 == 1 && !rx)
				OK(client_accept(&comms[1], listener.listener, &rx));
		}
		comm_close(&comms[calls % 2]);
		comm_close(&comms[1 - calls % 2]);
		UNTIL (count_files("/proc/self/fd/*") == descriptors)
			;
	}
	for (size_t stage = 0; stage < STAGE_COUNT; stage++) {
		ck_assert_uint_eq(COMM_TOTAL(connections[DIRECTION_SEND][stage]), 0);
		ck_assert_uint_eq(COMM_TOTAL(connections[DIRECTION_RECV][stage]), 0);
	}
}
