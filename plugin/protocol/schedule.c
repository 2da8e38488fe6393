#include "plugin/protocol/protocol.h"

#include <math.h>

#include "plugin/util/inlining.h"

/* A path is judged by the gaps between its stripes, so the slowest must need no longer for one. */
#define STRIPE_TIME (4 * NS_PER_MS)
/* What is in flight keeps a path busy this long: enough to ride out a late acknowledgement. */
#define WINDOW_TIME (15 * NS_PER_MS)
/* A path left idle this long gets a stripe whatever its rate, to learn whether that has changed. */
#define REMEASURE_AFTER (200 * NS_PER_MS)
/* Rates this close to the best count as equal, because measurements are noisier than links. */
#define RATE_BENEFIT 1.25
/* How far a borrowed path may get ahead of its share of the time, or be held to what it owes. */
#define CREDIT_MOST (20 * NS_PER_MS)
#define DEBT_MOST   (100 * NS_PER_MS)

enum { SHIFT_LEAST = 1, SHIFT_MOST = 5 }; /* 64 KiB to 1 MiB */
enum { WINDOW_LEAST = 256 * KIB, WINDOW_MOST = 32 * MIB };

/* Pairing gives a tier fewer paths than its rails at both ends. */
enum { CANDIDATES_MAX = 4 * DEVICE_RAILS_MAX };

static bool has_target(const struct path *path)
{
	return path->peer->targets[path->remote].address.size;
}

/* The least whose unit holds so many bytes, which are at least 2. */
static uint8_t shift_to_hold(uint32_t bytes)
{
	return (uint8_t)MAX(32 - __builtin_clz(bytes - 1) - STRIPE_UNIT_LEAST_BITS, SHIFT_LEAST);
}

uint8_t schedule_shift(const struct peer *peer, uint32_t size)
{
	double slowest = INFINITY;
	uint32_t paths = 0;

	if (size <= stripe_unit(SHIFT_LEAST))
		return SHIFT_LEAST;
	for_each_carrier (path, peer) {
		if (has_target(path)) {
			slowest = MIN(slowest, path->load.rate);
			paths++;
		}
	}

	uint8_t shift = paths ? MIN(shift_to_hold(howmany(size, paths)), SHIFT_MOST) : SHIFT_LEAST;

	while (shift > SHIFT_LEAST && stripe_unit(shift) > slowest * STRIPE_TIME)
		shift--;
	return stripe_count(size, shift) > STRIPES_MAX ? shift_to_hold(howmany(size, STRIPES_MAX))
						       : shift;
}

static bool has_room(const struct path *path, uint32_t bytes)
{
	double window = MAX(path->load.rate * WINDOW_TIME, WINDOW_LEAST);

	return !path->is_full && (path->load.stripes < 2 ||
				  (double)(path->load.bytes + bytes) <= MIN(window, WINDOW_MOST));
}

static double finish_time(const struct path *path, uint32_t bytes, double best_rate)
{
	double rate =
		path->load.rate > 0 ? MIN(RATE_BENEFIT * path->load.rate, best_rate) : best_rate;

	return (double)(path->load.bytes + bytes) / rate;
}

static int64_t credit_now(const struct path *path, unsigned sharers)
{
	int64_t elapsed = MIN(path->peer->worker->now - path->credit_at, NS_PER_S);
	int64_t earned = 2 * elapsed / (sharers + 1), spent = path->load.stripes ? elapsed : 0;
	double half_link = path->peer->peak_rate / 2;

	/* Where it gets less than half while it is busy, it may stay busy for longer. */
	if (path->load.rate > 0 && path->load.rate < half_link)
		spent = (int64_t)((double)spent * path->load.rate / half_link);

	return MAX(MIN(path->credit + earned - spent, CREDIT_MOST), -DEBT_MOST);
}

static unsigned count_borrowed(const struct peer *peer)
{
	unsigned count = 0;

	for_each_carrier (path, peer)
		count += path_tier(path) != TIER_OWN;
	return count;
}

OFF_DATA_PATH static void charge_borrowed(struct path *path)
{
	path->credit = credit_now(path, count_borrowed(path->peer));
	path->credit_at = path->peer->worker->now;
}

void schedule_charge(struct path *path)
{
	if (path_tier(path) != TIER_OWN)
		charge_borrowed(path);
}

/*
 * A NIC shares its link evenly between its owner and a borrower, so a borrower that kept n standbys
 * busy would get n/2 links and leave each owner a half. Busy for 2/(n+1) of the time, they give
 * everybody n/(n+1). One may always go on while the others are idle, so traffic never pauses.
 */
static bool must_yield(const struct path *path)
{
	if (path_tier(path) == TIER_OWN || credit_now(path, count_borrowed(path->peer)) > 0)
		return false;
	for_each_carrier (other, path->peer) {
		if (other != path && path_tier(other) != TIER_OWN && other->load.stripes)
			return true;
	}
	return false;
}

static bool reaches_memory(const struct path *path, const struct request *request)
{
	return region_is_ready(request->registration->region, path->rail->index) &&
	       request->cts->keys[path->remote] != KEY_NONE;
}

/* Even one on probation, which is better than none. */
static bool is_active(const struct path *path)
{
	return path->health.state == HEALTH_ACTIVE;
}

/* Pairing knows nothing of memory, and may have passed over the only pair that reaches it. */
static bool is_spare(const struct path *path)
{
	return path->health.state == HEALTH_STANDBY && !path->probe.misrouted;
}

/* Where no carrier reaches this memory at both ends, any other path that does must serve. */
static unsigned list_others(const struct peer *peer, const struct request *request,
			    bool (*serves)(const struct path *), struct path **candidates)
{
	unsigned count = 0;

	for_each_path (path, peer) {
		if (serves(path) && reaches_memory(path, request))
			candidates[count++] = path;
	}
	return count;
}

static unsigned list_candidates(const struct peer *peer, const struct request *request,
				struct path *candidates[CANDIDATES_MAX])
{
	unsigned count = 0;

	for_each_carrier (path, peer) {
		if (reaches_memory(path, request))
			candidates[count++] = path;
	}
	count = count ?: list_others(peer, request, path_takes_work, candidates);
	count = count ?: list_others(peer, request, is_active, candidates);
	return count ?: list_others(peer, request, is_spare, candidates);
}

static bool is_held_back(const struct path *path)
{
	return path->rail->drain_until || backoff_holds(&path->write_backoff);
}

OFF_DATA_PATH static struct path *choose_path(struct peer *peer, const struct stripe *stripe,
					      bool *retry)
{
	double best_rate = 1e-9, total_rate = 1e-9, soonest = INFINITY, soonest_open = INFINITY;
	struct path *candidates[CANDIDATES_MAX], *choice = NULL;
	unsigned count = list_candidates(peer, stripe->request, candidates);

	peer->starved = !count && peer->carriers;
	for (unsigned i = 0; i < count; i++) {
		if (!has_target(candidates[i]))
			continue;
		best_rate = MAX(best_rate, candidates[i]->load.rate);
		total_rate += candidates[i]->load.rate;
	}
	for (unsigned i = 0; i < count; i++) {
		struct path *path = candidates[i];

		if (!has_target(path))
			continue;
		if (is_held_back(path) || must_yield(path)) {
			*retry = true;
			continue;
		}
		if (!path->load.stripes &&
		    peer->worker->now - path->load.measured_at > REMEASURE_AFTER)
			return path;

		double finish = finish_time(path, stripe->bytes, best_rate);

		soonest = MIN(soonest, finish);
		if (finish < soonest_open && has_room(path, stripe->bytes)) {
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

/* With one NIC for each GPU there is nothing to choose. */
struct path *schedule_path(struct peer *peer, const struct stripe *stripe, bool *retry)
{
	struct path *path = peer->carriers;

	if (!path || path->next_carrier || !reaches_memory(path, stripe->request) ||
	    !has_target(path) || is_held_back(path))
		return choose_path(peer, stripe, retry);
	peer->starved = false;
	return has_room(path, stripe->bytes) ? path : NULL;
}
