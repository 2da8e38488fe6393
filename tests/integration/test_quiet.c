/* After a run of small messages the receiver stops advertising, and must speak up when needed. */
#include "tests/integration/pair.h"

enum { ROOM = 32 * KiB, SMALL = 100, LARGE = 20000, RUN = 40, CREDITS = 32, OTHER_TAG = 7 };

static size_t slot(int index)
{
	return (size_t)index * ROOM;
}

static void move_small(const struct link *link, int count)
{
	for (int i = 0; i < count; i++)
		move_one(link, SMALL);
}

static void expect_arrival(const struct link *link, void *receive, int index, size_t size, int tag)
{
	void *send = post_send(&link->tx, 0, size, tag, (uint64_t)index);

	ck_assert_uint_eq(await_both(link, send, receive), size);
	expect_message(&link->rx, slot(index), size, ROOM, (uint64_t)index);
}

/* Each length leaves another number of credits unreturned. */
TEST_FABRICS(a_large_message_has_to_ask_for_its_buffer_after_a_run_of_small_ones)
{
	struct link link = pair_open(0);

	for (int run = RUN; run < RUN + CREDITS; run += 3) {
		void *receives[3];

		move_small(&link, run);
		for (int i = 0; i < 3; i++)
			receives[i] = post_recv(&link.rx, slot(i), ROOM);
		expect_arrival(&link, receives[0], 0, SMALL, 0);
		FOR_MS (5)
			REQUIRE(!is_done(&link.rx, receives[1], NULL), "nothing was sent");
		ck_assert_ptr_null(try_send(&link.tx, 0, LARGE, 0));
		expect_arrival(&link, receives[1], 1, LARGE, 0);
		expect_arrival(&link, receives[2], 2, SMALL, 0);
	}
	pair_close(&link);
}

TEST(a_buffer_with_another_tag_ends_the_quiet)
{
	struct link link = pair_open(0);

	move_small(&link, RUN);

	void *usual = post_recv(&link.rx, slot(0), ROOM);
	void *other = post_group(&link.rx, slot(1), ROOM, 1, &(int){OTHER_TAG});

	expect_arrival(&link, other, 1, SMALL, OTHER_TAG);
	expect_arrival(&link, usual, 0, LARGE, 0);
	/* No credit may have been lost or doubled. */
	move_small(&link, 4 * CREDITS);
	move_one(&link, LARGE);
	pair_close(&link);
}

TEST(credits_that_another_tag_holds_do_not_stall_a_quiet_receiver)
{
	enum { HELD = CREDITS - 2 };
	struct link link = pair_open(0);

	for (int i = 0; i < HELD; i++)
		await(&link.tx, post_send(&link.tx, 0, SMALL, OTHER_TAG, (uint64_t)i));
	move_small(&link, 3 * RUN);
	for (int i = 0; i < HELD; i++) {
		await(&link.rx, post_group(&link.rx, 0, ROOM, 1, &(int){OTHER_TAG}));
		expect_message(&link.rx, 0, SMALL, ROOM, (uint64_t)i);
	}
	pair_close(&link);
}

/* Reports wait for further stripes, and these come only once the reports have left. */
TEST_NETWORKS(a_sender_with_one_send_in_flight_is_not_stalled_by_many_receives)
{
	enum { RECEIVES = 24 };
	struct link link = pair_open(0);
	void *receives[RECEIVES];

	move_one(&link, LARGE);
	for (int i = 0; i < RECEIVES; i++)
		receives[i] = post_recv(&link.rx, slot(i), ROOM);
	for (int i = 0; i < RECEIVES; i++)
		expect_arrival(&link, receives[i], i, LARGE, 0);
	pair_close(&link);
}
