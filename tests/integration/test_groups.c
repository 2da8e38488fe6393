/* Grouped receives, tags, and full queues. */
#include <limits.h>
#include <stdlib.h>

#include "tests/integration/pair.h"

enum { ROOM = 32 * KiB, SMALL = 100, LARGE = 20000 };

static size_t slot(int index)
{
	return (size_t)index * ROOM;
}

static void await_group(const struct link *link, void *request, int *sizes)
{
	UNTIL (is_done(&link->rx, request, sizes))
		;
}

TEST_ABIS(tags_pick_their_buffers_and_use_the_whole_int)
{
	static const int tags[GROUP] = {7, 0, INT_MAX, -1, 65536, INT_MIN, 65543, 256};
	struct link link = pair_open(_i);
	void *receive = post_group(&link.rx, 0, ROOM, GROUP, tags);
	size_t sent[GROUP];
	int sizes[GROUP];

	for (int i = GROUP - 1; i >= 0; i--) {
		ck_assert(!is_done(&link.rx, receive, sizes));
		sent[i] = (size_t)(i % 2 ? LARGE : SMALL) * (size_t)i / GROUP;
		await(&link.tx, post_send(&link.tx, 0, sent[i], tags[i], (uint64_t)i));
	}
	await_group(&link, receive, sizes);
	for (int i = 0; i < GROUP; i++) {
		ck_assert_uint_eq((size_t)sizes[i], sent[i]);
		expect_message(&link.rx, slot(i), sent[i], ROOM, (uint64_t)i);
	}
	pair_close(&link);
}

TEST_FABRICS(equal_tags_fill_in_order)
{
	static const int tags[] = {5, 9, 5, 5};
	static const size_t sent[] = {LARGE, SMALL, SMALL, LARGE};
	static const int order[] = {0, 2, 3, 1};
	struct link link = pair_open(0);
	void *receive = post_group(&link.rx, 0, ROOM, 4, tags);

	for (const int *i = order; i < order + 4; i++)
		await(&link.tx, post_send(&link.tx, 0, sent[*i], tags[*i], (uint64_t)*i));
	await(&link.rx, receive);
	for (int i = 0; i < 4; i++)
		expect_message(&link.rx, slot(i), sent[i], ROOM, (uint64_t)i);
	pair_close(&link);
}

static size_t size_for(int message)
{
	return (size_t)(message % 3 ? SMALL : LARGE) + (size_t)message;
}

TEST_FABRICS(full_queues_finish_when_polled_from_the_back)
{
	static const int tags[GROUP] = {0, 1, 2, 3, 4, 5, 6, 7};
	struct link link = pair_open(0);
	void *receives[NCCL_RECEIVES_IN_FLIGHT];
	void *sends[SENDS_IN_FLIGHT];
	int sizes[SENDS_IN_FLIGHT];

	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < NCCL_RECEIVES_IN_FLIGHT; i++)
			receives[i] = post_group(&link.rx, slot(i * GROUP), ROOM, GROUP, tags);
		for (int i = 0; i < SENDS_IN_FLIGHT; i++)
			sends[i] = post_send(&link.tx, slot(i), size_for(i), i % GROUP,
					     (uint64_t)i + (uint64_t)round);

		for (int i = SENDS_IN_FLIGHT - 1; i >= 0; i--)
			ck_assert_uint_eq(await(&link.tx, sends[i]), size_for(i));
		for (int i = NCCL_RECEIVES_IN_FLIGHT - 1; i >= 0; i--)
			await_group(&link, receives[i], &sizes[(size_t)i * GROUP]);
		for (int i = 0; i < SENDS_IN_FLIGHT; i++) {
			ck_assert_uint_eq((size_t)sizes[i], size_for(i));
			expect_message(&link.rx, slot(i), size_for(i), ROOM,
				       (uint64_t)i + (uint64_t)round);
		}
	}
	pair_close(&link);
}

TEST(a_request_that_is_left_untested_holds_up_no_other)
{
	struct link link = pair_open(0);
	void *receive = post_recv(&link.rx, MiB, ROOM);
	void *send = post_send(&link.tx, MiB, LARGE, 0, 0);

	for (int i = 1; i < NCCL_RECEIVES_IN_FLIGHT; i++)
		move_one(&link, size_for(i));
	ck_assert_uint_eq(await_both(&link, send, receive), LARGE);
	expect_message(&link.rx, MiB, LARGE, ROOM, 0);
	pair_close(&link);
}

/*
 * On a shared connection each tag has a sender of its own, and they take turns in any order. One
 * whose group is far back keeps trying, and must not use up what the first group's sender needs.
 */
struct turn {
	int sent;
	void *request;
};

enum { TAGS = 3, EACH = 150 };

static int message_of(int tag, int n)
{
	return tag * EACH + n;
}

static void take_turn(const struct link *link, int tag, struct turn *turn, bool only_small)
{
	int message = message_of(tag, turn->sent);
	size_t size = only_small ? SMALL : size_for(message);

	if (turn->request && is_done(&link->tx, turn->request, NULL))
		turn->request = NULL;
	if (turn->request || turn->sent == EACH)
		return;
	pattern_fill(link->tx.arena + slot(tag), size, (uint64_t)message);
	turn->request = try_send(&link->tx, slot(tag), size, tag);
	turn->sent += !!turn->request;
}

/* The receiver wants all of tag 2 first, while tags 0 and 1 have had a head start. */
TEST_RANGE(a_tag_whose_turn_is_far_off_blocks_no_other, 0, 2)
{
	struct link link = pair_open(0);
	struct turn turns[TAGS] = {0};
	bool only_small = _i;

	FOR_MS (20)
		for (int attempt = 0; attempt < EACH; attempt++)
			take_turn(&link, attempt % 2, &turns[attempt % 2], only_small);

	for (int tag = TAGS - 1; tag >= 0; tag--) {
		for (int n = 0; n < EACH; n++) {
			void *receive = post_group(&link.rx, 0, ROOM, 1, &tag);
			int message = message_of(tag, n);
			int size = -1;

			UNTIL (is_done(&link.rx, receive, &size))
				for (int each = 0; each < TAGS; each++)
					take_turn(&link, each, &turns[each], only_small);
			ck_assert_uint_eq((size_t)size, only_small ? SMALL : size_for(message));
			expect_message(&link.rx, 0, (size_t)size, ROOM, (uint64_t)message);
		}
	}
	for (int tag = 0; tag < TAGS; tag++)
		if (turns[tag].request)
			await(&link.tx, turns[tag].request);
	pair_close(&link);
}

/* Groups of random tags, which their senders serve in random turns. */
TEST_FABRICS(senders_in_any_order_keep_the_order_within_each_tag)
{
	struct link link = pair_open(0);
	struct turn turns[TAGS] = {0};
	int received[TAGS] = {0};
	unsigned seed = 1;

	for (int group = 0; group < EACH / GROUP; group++) {
		int count = 1 + rand_r(&seed) % GROUP;
		int tags[GROUP];
		int sizes[GROUP];

		for (int i = 0; i < count; i++)
			tags[i] = rand_r(&seed) % TAGS;

		void *receive = post_group(&link.rx, 0, ROOM, count, tags);
		unsigned turn_seed = seed;

		UNTIL (is_done(&link.rx, receive, sizes)) {
			int tag = rand_r(&turn_seed) % TAGS;

			take_turn(&link, tag, &turns[tag], false);
		}
		for (int i = 0; i < count; i++) {
			int message = message_of(tags[i], received[tags[i]]++);

			ck_assert_uint_eq((size_t)sizes[i], size_for(message));
			expect_message(&link.rx, slot(i), size_for(message), ROOM,
				       (uint64_t)message);
		}
	}
	pair_close(&link);
}
