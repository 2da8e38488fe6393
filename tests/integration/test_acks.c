/* Credits and acks that wait must never hold up the messages that they wait for. */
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

TEST(credits_that_another_tag_holds_stall_nothing)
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

/* Acks wait for further stripes, and these come only once the acks have left. */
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
