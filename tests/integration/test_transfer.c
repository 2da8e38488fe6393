/* Sends and receives of one buffer each. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/integration/pair.h"

TEST_FABRICS(sizes_around_every_power_of_two_arrive)
{
	struct link link = pair_open(0);

	for (size_t size = 1; size <= 4 * (size_t)MiB; size *= 2)
		for (size_t near = size - 1; near <= size + 1; near++)
			move_one(&link, near);
	pair_close(&link);
}

/* A sanitizer would spend much time, and gigabytes of shadow memory, on the real limit. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { LARGEST = 32 * MiB };
#else
enum { LARGEST = GiB };
#endif

/* Touching memory is what takes the time, so the message is zeros with a mark in each mebibyte. */
TEST(the_largest_message_arrives)
{
	struct link link = pair_open(0);

	end_map(&link.tx, LARGEST);
	end_map(&link.rx, LARGEST + (size_t)KiB);
	madvise(link.rx.arena, LARGEST, MADV_HUGEPAGE);
	for (size_t end = MiB; end <= LARGEST; end += MiB)
		pattern_fill(link.tx.arena + end - KiB, KiB, end / MiB);

	void *receive = post_recv(&link.rx, 0, LARGEST + (size_t)KiB);
	void *send = NULL;

	UNTIL (send)
		send = try_send(&link.tx, 0, LARGEST, 0);
	ck_assert_uint_eq(await_both(&link, send, receive), LARGEST);
	ck_assert(!memcmp(link.rx.arena, link.tx.arena, LARGEST));
	ck_assert(poison_intact(link.rx.arena + LARGEST, KiB));
	pair_close(&link);
}

TEST_FABRICS(unaligned_buffers_are_filled_exactly)
{
	static const size_t sizes[] = {1, 127, 4095, 4097, 70001, MiB + 3};
	struct link link = pair_open(0);
	uint64_t message = 0;

	for (size_t from = 1; from < 128; from += 42) {
		for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++, message++) {
			size_t to = 128 + 3 * from;

			poison_fill(link.rx.arena, to + sizes[i] + KiB);

			void *receive = post_recv(&link.rx, to, sizes[i]);
			void *send = post_send(&link.tx, from, sizes[i], 0, message);

			ck_assert_uint_eq(await_both(&link, send, receive), sizes[i]);
			expect_message(&link.rx, to, sizes[i], sizes[i] + KiB, message);
			ck_assert(poison_intact(link.rx.arena, to));
		}
	}
	pair_close(&link);
}

TEST_FABRICS(zero_bytes_need_no_buffer_and_no_registration)
{
	struct link link = pair_open(0);
	void *nothing = NULL;
	void *send = NULL;
	void *receive = NULL;

	UNTIL (receive)
		OK(client_irecv(&receiver, link.rx.conn, 1, &nothing, &(size_t){0}, &(int){0},
				&nothing, &receive));
	UNTIL (send)
		OK(client_isend(&sender, link.tx.conn, NULL, 0, 0, NULL, &send));
	ck_assert_uint_eq(await_both(&link, send, receive), 0);
	pair_close(&link);
}

TEST(test_takes_null_sizes_and_reports_a_sends_size_too)
{
	struct link link = pair_open(0);
	void *receive = post_recv(&link.rx, 0, MiB);

	ck_assert_uint_eq(await(&link.tx, post_send(&link.tx, 0, 12345, 0, 1)), 12345);
	UNTIL (is_done(&link.rx, receive, NULL))
		;
	expect_message(&link.rx, 0, 12345, MiB, 1);
	pair_close(&link);
}

TEST(without_the_eager_path_a_small_send_waits_for_its_receive)
{
	setenv("RAILSCOPE_EAGER", "off", 1);

	struct link link = pair_open(0);

	ck_assert_ptr_null(try_send(&link.tx, 0, 8, 0));
	move_one(&link, 8);
	pair_close(&link);
}

TEST_FABRICS(small_sends_finish_before_their_receives_are_posted)
{
	struct link link = pair_open(0);

	for (uint64_t i = 0; i < NCCL_RECEIVES_IN_FLIGHT; i++) {
		await(&link.tx, post_send(&link.tx, 0, EAGER_BYTES - i, 0, i));
		poison_fill(link.tx.arena, EAGER_BYTES);
	}
	for (uint64_t i = 0; i < NCCL_RECEIVES_IN_FLIGHT; i++) {
		ck_assert_uint_eq(await(&link.rx, post_recv(&link.rx, 0, MiB)), EAGER_BYTES - i);
		expect_message(&link.rx, 0, EAGER_BYTES - i, MiB, i);
	}
	pair_close(&link);
}

TEST_FABRICS(a_sender_far_ahead_is_held_back_and_loses_nothing)
{
	static const struct stream_shape small = {
		.sizes = {1000}, .size_count = 1, .room = 1000, .window = NCCL_RECEIVES_IN_FLIGHT};
	struct link link = pair_open(0);
	struct stream tx = stream_open(&link.tx, true, &small);
	struct stream rx = stream_open(&link.rx, false, &small);

	tx.limit = UINT64_MAX;
	FOR_MS (50)
		stream_finished(&tx);
	ck_assert_uint_le(tx.posted, SENDS_IN_FLIGHT);

	streams_run(&tx, &rx, 1000);
	stream_close(&tx);
	stream_close(&rx);
	pair_close(&link);
}

/* NCCL retries isend with no test in between, so isend itself has to find the CTS. */
TEST(a_large_send_gets_no_request_until_its_receive_is_posted)
{
	struct link link = pair_open(0);

	FOR_MS (20)
		ck_assert_ptr_null(try_send(&link.tx, 0, MiB, 0));
	move_one(&link, MiB);
	pair_close(&link);
}

TEST_FABRICS(full_windows_of_mixed_sizes_keep_their_order)
{
	struct stream_shape shape = mixed_traffic;
	struct link link = pair_open(0);

	shape.window = NCCL_RECEIVES_IN_FLIGHT;
	move_many(&link, &shape, 300);
	pair_close(&link);
}

/* Past 16 bits, and so many times around every ring and every narrower number. */
TEST(seventy_thousand_messages_arrive_in_order)
{
	static const struct stream_shape shape = {
		.sizes = {EAGER_BYTES + 1, 8, 1, 64, 9, 200, 3, 17, 33, 5}, /* and then zeros */
		.size_count = 31,
		.room = EAGER_BYTES + 1,
		.window = NCCL_RECEIVES_IN_FLIGHT,
	};
	struct link link = pair_open(0);

	move_many(&link, &shape, 70000);
	pair_close(&link);
}

/* With LL and LL128 the GPU watches the buffer, and NCCL may take the request for done. */
TEST_FABRICS(data_lands_when_completion_is_optional)
{
	static const size_t sizes[] = {16, 128 * (size_t)KiB};
	struct link link = pair_open(0);

	for (uint64_t i = 0; i < 3 * (uint64_t)NCCL_RECEIVES_IN_FLIGHT; i++) {
		size_t room = 128 * (size_t)KiB;
		void *data = link.rx.arena;
		void *receive = NULL;

		poison_fill(data, room);
		UNTIL (receive) {
			receive = (void *)NCCL_OPTIONAL_COMPLETION; /* NOLINT: NCCL's own cast */
			OK(client_irecv(&receiver, link.rx.conn, 1, &data, &room, &(int){0},
					&link.rx.memory, &receive));
		}
		ck_assert_uint_ne((uintptr_t)receive, NCCL_OPTIONAL_COMPLETION);
		await_both(&link, post_send(&link.tx, 0, sizes[i % 2], 0, i), receive);
		expect_message(&link.rx, 0, sizes[i % 2], room, i);
	}
	pair_close(&link);
}

TEST(a_flush_of_host_memory_finishes)
{
	struct link link = pair_open(0);
	void *data = link.rx.arena;
	void *flush = &link;

	move_one(&link, MiB);
	OK(client_iflush(&receiver, link.rx.conn, 1, &data, &(int){MiB}, &link.rx.memory, &flush));
	ck_assert_ptr_ne(flush, &link);
	if (flush)
		await(&link.rx, flush);
	move_one(&link, MiB);
	pair_close(&link);
}

static int rails_that_sent(uint64_t at_least)
{
	const struct state_file *file = state_read();
	int rails = 0;

	for (uint32_t i = 0; i < file->header.rail_slot_count; i++)
		rails += file->rail_slots[i].counters.sent_bytes >= at_least;
	return rails;
}

TEST(large_messages_use_every_rail_and_each_byte_is_counted_once)
{
	struct link link = pair_open(0);
	uint64_t bytes = 0;
	uint64_t messages = 0;

	UNTIL (rails_that_sent(MiB) == 4) {
		move_one(&link, 4 * (size_t)MiB + 1);
		move_one(&link, 100);
		bytes += 4 * (size_t)MiB + 101;
		messages += 2;
	}
	pair_close(&link);
	ck_assert_uint_eq(RAIL_TOTAL(sent_bytes), bytes);
	ck_assert_uint_eq(RAIL_TOTAL(received_bytes), bytes);
	ck_assert_uint_eq(COMM_TOTAL(sent_bytes), bytes);
	ck_assert_uint_eq(COMM_TOTAL(received_bytes), bytes);
	ck_assert_uint_eq(COMM_TOTAL(sent_messages), messages);
	ck_assert_uint_eq(COMM_TOTAL(received_messages), messages);
	ck_assert_uint_eq(COMM_TOTAL(requests_in_flight), 0);
	ck_assert_uint_eq(RAIL_TOTAL(in_flight_bytes), 0);
}
