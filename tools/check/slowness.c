/* Whether a slow route is the fault of its sender, of its receiver, or of the way between. */
#include <math.h>

#include "tools/check/inquiry.h"

struct slowness {
	int measured;
	int slow;
	double best;
};

static void weigh(struct slowness *slowness, const struct cluster *cluster, int place, int hop,
		  unsigned rail)
{
	double rate = route_at(cluster->ring[place], hop, rail)->bytes_per_second;

	slowness->measured += rate > 0;
	if (route_is_slow(cluster, place, hop, rail)) {
		slowness->slow++;
		slowness->best = fmax(slowness->best, rate);
	}
}

/* The best of its slow rates if most of a rail's routes in that direction are slow, or else 0. */
static double slow_rate(const struct cluster *cluster, int place, unsigned rail,
			enum direction direction)
{
	struct slowness slowness = {0};

	for (int hop = 0; hop < cluster->hop_count; hop++) {
		int from = (place + cluster->ring_size - cluster->hops[hop]) % cluster->ring_size;
		const struct member *sender = cluster->ring[from];

		if (direction == DIRECTION_SEND)
			weigh(&slowness, cluster, place, hop, rail);
		for (unsigned i = 0; direction == DIRECTION_RECV && i < sender->profile.rail_count;
		     i++)
			if (route_at(sender, hop, i)->peer_rail == (int)rail)
				weigh(&slowness, cluster, from, hop, i);
	}
	return 2 * slowness.slow > slowness.measured ? slowness.best : 0;
}

void find_slow(const struct inquiry *inquiry, int place, unsigned rail)
{
	const struct cluster *cluster = inquiry->cluster;
	const struct member *member = cluster->ring[place];
	const char *name = member->profile.rails[rail].name;
	struct text usual = text_bit_rate(member->usual_rates[rail]);
	double sends = slow_rate(cluster, place, rail, DIRECTION_SEND);
	double receives = slow_rate(cluster, place, rail, DIRECTION_RECV);

	if (sends > 0 || receives > 0)
		find(inquiry, member, "speed", name,
		     text_format("%s at %s; %s is usual", sends > 0 ? "sends" : "receives",
				 text_bit_rate(sends > 0 ? sends : receives).s, usual.s));
	for (int hop = 0; sends == 0 && hop < cluster->hop_count; hop++) {
		const struct route *route = route_at(member, hop, rail);
		const struct member *peer = neighbour(cluster, place, hop);
		int other = place_after(cluster, place, hop);

		/* A rail that sends slowly is slow to acknowledge, too. */
		if (route_is_slow(cluster, place, hop, rail) &&
		    slow_rate(cluster, other, (unsigned)route->peer_rail, DIRECTION_RECV) == 0 &&
		    slow_rate(cluster, other, (unsigned)route->peer_rail, DIRECTION_SEND) == 0)
			find(inquiry, member, "speed", name,
			     text_format("sends to %s at %s; %s is usual",
					 rank_title(peer->rank, peer->host).s,
					 text_bit_rate(route->bytes_per_second).s, usual.s));
	}
}
