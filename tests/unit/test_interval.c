#include <stdlib.h>

#include "plugin/health/health.h"
#include "tests/support/suite.h"

static struct worker worker = {.now = NS_PER_S};

static struct peer *peer_among(unsigned paths)
{
	struct peer *peer = calloc(1, sizeof(*peer) + sizeof(struct path));

	worker.watched_paths = paths;
	peer->id = 0x5eed;
	peer->worker = &worker;
	peer->path_count = 1;
	peer->paths[0] =
		(struct path){.peer = peer, .state = PATH_UP, .health.state = HEALTH_ACTIVE};
	return peer;
}

/* The first round comes early, by as much as the peer's id says. */
static int64_t time_between_rounds(struct peer *peer)
{
	interval_after_pass(peer->paths);
	worker.now = peer->paths->probe.due_at;
	interval_after_pass(peer->paths);
	return peer->paths->probe.due_at - worker.now;
}

static const struct {
	unsigned paths;
	bool relaxed;
	int wished_seconds;
	int64_t ms;
} paces[] = {
	{32, true, 0, 1000},	{256, true, 0, 6400},	  {256, false, 0, 1280},
	{4, true, 6, 6000},	{4, false, 6, 1000},	  {4, true, 255, 60000},
	{4000, true, 0, 60000}, {64000, true, 0, 320000},
};

TEST_EACH(probes_slow_down_as_paths_multiply_and_more_so_if_nothing_waits, paces)
{
	struct peer *peer = peer_among(paces[_i].paths);

	peer->wished_interval = paces[_i].wished_seconds * NS_PER_S;
	interval_set_relaxed(peer, paces[_i].relaxed);
	ck_assert_int_eq(time_between_rounds(peer), paces[_i].ms * NS_PER_MS);
	free(peer);
}

TEST(a_new_wait_brings_the_next_probe_forward)
{
	struct peer *peer = peer_among(4);

	peer->wished_interval = 60 * NS_PER_S;
	interval_set_relaxed(peer, true);
	time_between_rounds(peer);
	interval_set_relaxed(peer, false);
	ck_assert_int_le(peer->paths->probe.due_at, worker.now + NS_PER_S);
	free(peer);
}
