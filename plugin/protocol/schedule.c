#include "plugin/protocol/protocol.h"

#include <math.h>

/* A path is judged by the gaps between its stripes, so the slowest must need no longer for one. */
#define STRIPE_TIME (4 * NS_PER_MS)
/* What is in flight keeps a path busy this long: enough to ride out a late acknowledgement. */
#define WINDOW_TIME (15 * NS_PER_MS)
/* A path left idle this long gets a stripe whatever its rate, to learn whether that has changed. */
#define REMEASURE_AFTER (200 * NS_PER_MS)
/* Rates this close to the best count as equal, because measurements are noisier than links. */
#define RATE_BENEFIT 1.25

enum { SHIFT_LEAST = 1, SHIFT_MOST = 5 }; /* 64 KiB to 1 MiB */
enum { WINDOW_LEAST = 256 * KIB, WINDOW_MOST = 32 * MIB };

static bool takes_stripes(const struct peer *peer, const struct path *path)
{
	return path_takes_work(path) && peer->targets[path->remote].address.size;
}

uint8_t schedule_shift(const struct peer *peer, uint32_t size)
{
	double slowest = INFINITY;
	uint32_t paths = 0;
	uint8_t shift = SHIFT_LEAST;

	for_each_path (path, peer) {
		if (takes_stripes(peer, path)) {
			slowest = MIN(slowest, path->load.rate);
			paths++;
		}
	}
	while (paths && shift < SHIFT_MOST && stripe_count(size, shift) > paths &&
	       stripe_unit(shift + 1) <= slowest * STRIPE_TIME)
		shift++;
	while (stripe_count(size, shift) > STRIPES_MAX)
		shift++;
	return shift;
}

static bool has_room(const struct path *path, uint32_t bytes)
{
	double window = MAX(path->load.rate * WINDOW_TIME, WINDOW_LEAST);

	return path->load.stripes < 2 ||
	       (double)(path->load.bytes + bytes) <= MIN(window, WINDOW_MOST);
}

static double finish_time(const struct path *path, uint32_t bytes, double best_rate)
{
	double rate =
		path->load.rate > 0 ? MIN(RATE_BENEFIT * path->load.rate, best_rate) : best_rate;

	return (double)(path->load.bytes + bytes) / rate;
}

struct path *schedule_path(const struct peer *peer, uint32_t bytes, bool *retry)
{
	double best_rate = 1e-9, total_rate = 1e-9, soonest = INFINITY, soonest_open = INFINITY;
	struct path *choice = NULL;

	for_each_path (path, peer) {
		if (takes_stripes(peer, path)) {
			best_rate = MAX(best_rate, path->load.rate);
			total_rate += path->load.rate;
		}
	}
	for_each_path (path, peer) {
		if (!takes_stripes(peer, path))
			continue;
		if (path->rail->drain_until || backoff_holds(&path->write_backoff)) {
			*retry = true;
			continue;
		}
		if (!path->load.stripes &&
		    peer->worker->now - path->load.measured_at > REMEASURE_AFTER)
			return path;

		double finish = finish_time(path, bytes, best_rate);

		soonest = MIN(soonest, finish);
		if (finish < soonest_open && has_room(path, bytes)) {
			soonest_open = finish;
			choice = path;
		}
	}
	if (!choice || soonest_open <= soonest)
		return choice;
	/*
	 * Better paths are full. A later stripe holds up its whole message, so a slower path gets
	 * only what keeps it from idling, and only if it would not be the last to end.
	 */
	return choice->load.stripes < 2 && soonest_open <= (double)peer->backlog / total_rate
		       ? choice
		       : NULL;
}
