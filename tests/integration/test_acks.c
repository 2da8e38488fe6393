/* Credits and acks that wait must never hold up the messages that they wait for. */
#include <stdlib.h>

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

/* Such a `test` keeps its packets for the next one, and must not keep the probes too. */
TEST(probes_go_on_while_each_test_completes_a_receive)
{
	enum { AHEAD = 3, PROBES = 6, MESSAGES_PER_LOOK = 64 };

	use_fabric(ONE_RAIL);
	setenv("RAILSCOPE_PROBE_TIMEOUT", "100ms", 1);

	struct link link = pair_open(0);
	void *receives[AHEAD], *sends[AHEAD] = {0};
	uint64_t n = 0, before = RAIL_TOTAL(probes[PROBE_OK]);

	for (size_t i = 0; i < AHEAD; i++)
		receives[i] = post_recv(&link.rx, i * KiB, KiB);
	UNTIL (n % MESSAGES_PER_LOOK == 0 && RAIL_TOTAL(probes[PROBE_OK]) >= before + PROBES) {
		size_t slot = n++ % AHEAD;

		if (sends[slot])
			await(&link.tx, sends[slot]);
		sends[slot] = post_send(&link.tx, slot * KiB, 8, 0, n);
		if (is_done(&link.tx, sends[slot], NULL))
			sends[slot] = NULL;
		await(&link.rx, receives[slot]);
		receives[slot] = post_recv(&link.rx, slot * KiB, KiB);
	}
	ck_assert_uint_eq(RAIL_TOTAL(failovers), 0);
	pair_end(&link);
}
