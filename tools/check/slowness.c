#include "tools/check/slowness.h"

#include "tools/check/assessment.h"

/* One route varies more than a rail does over all its routes, as flows collide in the fabric. */
#define LONE_ROUTE_FRACTION 0.5

/* One rail's routes in one direction. */
struct slowness {
	int measured;
	int slow;
	double best; /* of the slow ones */
	int hop;     /* toward the far end of that one */
	uint32_t slow_hops;
	int far_rails[NEIGHBOURS_MAX];
};

static void weigh(struct slowness *slowness, double rate, bool is_slow, int hop, int far_rail)
{
	slowness->measured += rate > 0;
	if (!is_slow)
		return;
	slowness->slow++;
	slowness->slow_hops |= 1U << hop;
	slowness->far_rails[hop] = far_rail;
	if (rate > slowness->best) {
		slowness->best = rate;
		slowness->hop = hop;
	}
}

static struct slowness slowness_of(const struct cluster *cluster, const struct member *member,
				   int rail, enum direction direction)
{
	struct slowness slowness = {0};

	for_each_hop (hop, cluster) {
		const struct member *peer = neighbour(cluster, member, hop);
		const struct route *out = route_at(member, hop, rail);
		int back = hop_back(cluster, hop);

		if (direction == DIRECTION_SEND) {
			weigh(&slowness, out->bytes_per_second,
			      route_is_slow(cluster, member, hop, rail), hop, out->peer_rail);
			continue;
		}
		for_each_rail (theirs, peer)
			if (route_at(peer, back, theirs)->peer_rail == rail)
				weigh(&slowness, route_at(peer, back, theirs)->bytes_per_second,
				      route_is_slow(cluster, peer, back, theirs), hop, theirs);
	}
	return slowness;
}

static bool is_mostly_slow(struct slowness slowness)
{
	return 2 * slowness.slow > slowness.measured;
}

static enum direction opposite(enum direction direction)
{
	return direction == DIRECTION_SEND ? DIRECTION_RECV : DIRECTION_SEND;
}

/* A witness is a far end that is slow with this rail, and not with some other. */
static bool is_culprit(const struct cluster *cluster, const struct member *member, int rail,
		       enum direction direction)
{
	struct slowness ours = slowness_of(cluster, member, rail, direction);

	for_each_hop (hop, cluster) {
		if (!is_mostly_slow(ours) || !(ours.slow_hops >> hop & 1))
			continue;

		struct slowness theirs = slowness_of(cluster, neighbour(cluster, member, hop),
						     ours.far_rails[hop], opposite(direction));

		if (theirs.slow < theirs.measured)
			return true;
	}
	return false;
}

/* A rail that sends slowly is slow to acknowledge, too, so either direction counts. */
static bool is_culprit_at_all(const struct cluster *cluster, const struct member *member, int rail)
{
	return is_culprit(cluster, member, rail, DIRECTION_SEND) ||
	       is_culprit(cluster, member, rail, DIRECTION_RECV);
}

static bool has_only_slow_peers(const struct cluster *cluster, const struct member *member,
				struct slowness slowness)
{
	for_each_hop (hop, cluster)
		if (slowness.slow_hops >> hop & 1 &&
		    !is_culprit_at_all(cluster, neighbour(cluster, member, hop),
				       slowness.far_rails[hop]))
			return false;
	return true;
}

static bool find_slow_end(struct findings *findings, const struct member *member, int rail,
			  enum direction direction)
{
	const struct cluster *cluster = findings->cluster;
	struct slowness slowness = slowness_of(cluster, member, rail, direction);
	bool blames = is_culprit(cluster, member, rail, direction);

	if (!is_mostly_slow(slowness) ||
	    (!blames && has_only_slow_peers(cluster, member, slowness)))
		return false;
	FIND(findings, "speed", SEVERITY_DEGRADED, end_at(member, rail),
	     end_at(neighbour(cluster, member, slowness.hop), slowness.far_rails[slowness.hop]),
	     .blames = is_culprit_at_all(cluster, member, rail), .brief = "is slow",
	     .message = text_format("%s at %s; %s is usual",
				    direction == DIRECTION_SEND ? "sends" : "receives",
				    text_bit_rate(slowness.best).s,
				    text_bit_rate(member->facts[rail].usual_rate).s));
	return true;
}

static bool is_slow_by_itself(const struct cluster *cluster, const struct member *member, int hop,
			      int rail)
{
	return route_is_slow(cluster, member, hop, rail) &&
	       route_at(member, hop, rail)->bytes_per_second <
		       LONE_ROUTE_FRACTION * member->facts[rail].usual_rate;
}

bool route_is_suspect(const struct cluster *cluster, const struct member *member, int hop, int rail)
{
	return route_is_slow(cluster, member, hop, rail) &&
	       (is_slow_by_itself(cluster, member, hop, rail) ||
		is_mostly_slow(slowness_of(cluster, member, rail, DIRECTION_SEND)) ||
		is_mostly_slow(slowness_of(cluster, neighbour(cluster, member, hop),
					   route_at(member, hop, rail)->peer_rail,
					   DIRECTION_RECV)));
}

static void find_slow_routes(struct findings *findings, const struct member *member, int rail)
{
	const struct cluster *cluster = findings->cluster;

	for_each_hop (hop, cluster) {
		const struct route *route = route_at(member, hop, rail);
		const struct member *peer = neighbour(cluster, member, hop);

		if (is_slow_by_itself(cluster, member, hop, rail) &&
		    !is_mostly_slow(slowness_of(cluster, peer, route->peer_rail, DIRECTION_RECV)) &&
		    !is_mostly_slow(slowness_of(cluster, peer, route->peer_rail, DIRECTION_SEND)))
			FIND(findings, "speed", SEVERITY_DEGRADED, end_at(member, rail),
			     end_at(peer, route->peer_rail), .brief = "is slow toward some nodes",
			     .message =
				     text_format("sends to %s at %s; %s is usual",
						 rank_title(peer->rank, peer->host).s,
						 text_bit_rate(route->bytes_per_second).s,
						 text_bit_rate(member->facts[rail].usual_rate).s));
	}
}

void find_slow_rails(struct findings *findings, const struct member *member)
{
	for_each_rail (rail, member) {
		if (member->facts[rail].is_management) {
			FIND(findings, "management", SEVERITY_HARMLESS, end_at(member, rail),
			     .brief = "is a management NIC",
			     .message = {"has under a quarter of the fastest rail's rate on every "
					 "node, and is taken for a management NIC"});
		} else if (!find_slow_end(findings, member, rail, DIRECTION_SEND)) {
			find_slow_end(findings, member, rail, DIRECTION_RECV);
			find_slow_routes(findings, member, rail);
		}
	}
}
