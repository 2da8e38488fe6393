#include "tools/demo/ring.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "common/options.h"
#include "tools/run/allocate.h"
#include "tools/run/link.h"

#define DEMO_COMM UINT64_C(0xde30)
#define TICK	  (5 * NS_PER_MS)

/* The vector is the outgoing link's buffer. The incoming link's holds one chunk. */
struct member {
	struct ring_board *board;
	int number;
	int size;
	int devices;
	size_t chunk_floats;
	struct rank rank;
	struct link links[DIRECTION_COUNT];
};

/* Whole numbers, small enough for floats to add them exactly in any order. */
static float base_value(size_t index, int round)
{
	return (float)((index + (size_t)round * 389) % 1021 + 1);
}

static float *vector_of(const struct member *member)
{
	return (float *)member->links[DIRECTION_SEND].buffer;
}

/* Sends chunk `out` to the next rank, and adds or copies the previous one's into the chunk before.
 */
static bool pass_chunk(struct member *member, int out, bool adds)
{
	struct link *sender = &member->links[DIRECTION_SEND];
	struct link *receiver = &member->links[DIRECTION_RECV];
	size_t floats = member->chunk_floats;
	size_t bytes = floats * sizeof(float);
	size_t sent = 0;
	size_t received = 0;
	void *send;
	void *receive;

	if (!link_post_now(receiver, 0, bytes, &receive) ||
	    !link_post_now(sender, (size_t)(out % member->size) * bytes, bytes, &send) ||
	    !link_await(receiver, receive, &received) || !link_await(sender, send, &sent))
		return false;
	if (received != bytes)
		return rank_fail(&member->rank, "received %zu bytes, not %zu", received, bytes);

	float *mine = vector_of(member) + (size_t)((out - 1) % member->size) * floats;
	const float *theirs = (const float *)receiver->buffer;

	if (!adds)
		memcpy(mine, theirs, bytes);
	for (size_t i = 0; adds && i < floats; i++)
		mine[i] += theirs[i];
	return true;
}

static bool all_reduce(struct member *member, int round)
{
	float *vector = vector_of(member);
	int size = member->size;
	size_t floats = member->chunk_floats * (size_t)size;
	float total_weight = (float)(size * (size + 1)) / 2;

	for (size_t i = 0; i < floats; i++)
		vector[i] = base_value(i, round) * (float)(member->number + 1);
	/* Reduce-scatter, and then all-gather: each step passes on what the last one brought. */
	for (int step = 0; step < 2 * (size - 1); step++)
		if (!pass_chunk(member, member->number + 2 * size - step, step < size - 1))
			return false;
	for (size_t i = 0; i < floats; i++)
		if (vector[i] != base_value(i, round) * total_weight)
			return rank_fail(&member->rank, "round %d: element %zu is %g, not %g",
					 round, i, vector[i], base_value(i, round) * total_weight);
	return true;
}

static bool join(struct member *member)
{
	struct ring_board *board = member->board;
	struct link *in = &member->links[DIRECTION_RECV];
	struct link *out = &member->links[DIRECTION_SEND];
	size_t chunk_bytes = member->chunk_floats * sizeof(float);
	int next = (member->number + 1) % member->size;

	member->rank.device = (member->number + member->size - 1) % member->size % member->devices;
	if (!link_listen(in, &member->rank))
		return false;
	memcpy(board->ranks[member->number].handle, in->handle, sizeof(in->handle));
	board->ranks[member->number].listening = true;
	/* Waiting for everybody keeps the time that ranks take to start out of the stages. */
	for (int i = 0; i < member->size; i++)
		while (!board->ranks[i].listening)
			if (!rank_wait(&member->rank, "the other ranks to start"))
				return false;
	member->rank.device = member->number % member->devices;
	link_connect(out, &member->rank, board->ranks[next].handle);
	return links_establish(member->links, DIRECTION_COUNT) && link_allocate(in, chunk_bytes) &&
	       link_allocate(out, chunk_bytes * (size_t)member->size);
}

static bool run_rounds(struct member *member)
{
	struct ring_board *board = member->board;
	_Atomic int *done = &board->ranks[member->number].rounds_done;

	board->ranks[member->number].connected = true;
	while (!board->dismissed) {
		if (*done == board->rounds_wanted)
			nap(TICK);
		else if (all_reduce(member, *done))
			++*done;
		else
			return false;
	}
	return true;
}

/* As on a host with one NIC for each GPU. */
static bool enter_host(const struct ring *ring, int host)
{
	struct text rails = testbed_rail_name(0);

	for (int i = 1; i < ring->devices; i++)
		rails = text_format("%s;%s", rails.s, testbed_rail_name((unsigned)i).s);
	return testbed_enter(ring->testbed, host) && !unsetenv("RAILSCOPE_STANDBY") &&
	       !setenv("RAILSCOPE_RAILS", rails.s, 1);
}

static int run_member(void *context)
{
	const struct ring *ring = context;
	struct member member = {
		.board = ring->board,
		.number = ring->starting,
		.size = ring->size,
		.devices = ring->devices,
		.chunk_floats = ring->vector_bytes / sizeof(float) / (size_t)ring->size,
		.rank.patience = {.limit = 60 * NS_PER_S, .naps = true},
	};

	if (ring->testbed && !enter_host(ring, member.number % TESTBED_HOSTS))
		return EXIT_CANNOT_RUN;
	rank_label("demo", member.number);
	if (!rank_start(&member.rank, ring->plugin, 0, DEMO_COMM))
		errx(EXIT_CANNOT_RUN, "%s", member.rank.error.s);
	if (!join(&member) || !run_rounds(&member))
		errx(EXIT_PROBLEM, "%s", member.rank.error.s);
	link_close(&member.links[DIRECTION_SEND]);
	link_close(&member.links[DIRECTION_RECV]);
	rank_finish(&member.rank);
	return EXIT_FINE;
}

static bool ranks_live(struct ring *ring)
{
	for (int i = 0; i < ring->size; i++)
		if (child_has_ended(&ring->ranks[i]))
			return false;
	return true;
}

static bool tick(struct ring *ring)
{
	nap(TICK);
	return ranks_live(ring) && !interrupted();
}

bool ring_start(struct ring *ring)
{
	uint64_t unit = sizeof(float) * (size_t)ring->size;

	ring->vector_bytes = (ring->vector_bytes + unit - 1) / unit * unit;
	ring->board = shared_alloc(sizeof(*ring->board));
	for (ring->starting = 0; ring->starting < ring->size; ring->starting++)
		child_start(&ring->ranks[ring->starting], text_format("rank %d", ring->starting).s,
			    run_member, ring);
	for (int i = 0; i < ring->size; i++)
		while (!ring->board->ranks[i].connected)
			if (!tick(ring))
				return false;
	return true;
}

int ring_rounds_done(const struct ring *ring)
{
	int least = INT32_MAX;

	for (int i = 0; i < ring->size; i++) {
		int done = ring->board->ranks[i].rounds_done;

		least = done < least ? done : least;
	}
	return least;
}

bool ring_run(struct ring *ring, int rounds)
{
	ring->board->rounds_wanted += rounds;
	while (ring_rounds_done(ring) < ring->board->rounds_wanted)
		if (!tick(ring))
			return false;
	return true;
}

bool ring_keep_busy(struct ring *ring, int64_t time)
{
	for (int64_t end = monotonic_now() + time; monotonic_now() < end;) {
		ring->board->rounds_wanted = ring_rounds_done(ring) + 2;
		if (!tick(ring))
			return false;
	}
	return true;
}

int ring_stop(struct ring *ring)
{
	if (!ring->board)
		return EXIT_FINE;

	/* A rank that left before the others had finished their round would look lost to them. */
	for (int64_t end = monotonic_now() + 2 * NS_PER_S; monotonic_now() < end; nap(TICK))
		if (!ranks_live(ring) || ring_rounds_done(ring) == ring->board->rounds_wanted)
			break;
	ring->board->dismissed = ranks_live(ring);
	forget_interruption();

	int status = children_wait(ring->ranks, (size_t)ring->size);

	shared_free(ring->board, sizeof(*ring->board));
	ring->board = NULL;
	return status;
}
