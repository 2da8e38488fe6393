#include "tools/check/wiring.h"

static bool share_subnet(const struct member *member, int rail, const struct member *peer,
			 int peer_rail)
{
	const char *subnet = member->profile.rails[rail].subnet;

	return *subnet && !strcmp(subnet, peer->profile.rails[peer_rail].subnet);
}

static int first_in_subnet(const struct member *member, int rail, const struct member *peer)
{
	for_each_rail (other, peer)
		if (share_subnet(member, rail, peer, other))
			return other;
	return -1;
}

int counterpart(const struct member *member, int rail, const struct member *peer)
{
	int namesake = rail_named(&peer->profile, rail_name(member, rail));
	int nearby = first_in_subnet(member, rail, peer);

	if (nearby < 0 || (namesake >= 0 && share_subnet(member, rail, peer, namesake)))
		return namesake;
	return rail < (int)peer->profile.rail_count && share_subnet(member, rail, peer, rail)
		       ? rail
		       : nearby;
}

/* The hop to the one rail that this one reaches, if that reaches no other either; or -1. */
static int exclusive_hop(const struct cluster *cluster, const struct member *member, int rail)
{
	for_each_hop (hop, cluster) {
		const struct route *route = route_at(member, hop, rail);
		const struct member *peer = neighbour(cluster, member, hop);

		if (route_works(route) && route->peer_rail >= 0 &&
		    member->facts[rail].summary.working == 1 &&
		    peer->facts[route->peer_rail].summary.working == 1)
			return hop;
	}
	return -1;
}

bool is_in_cabled_ring(const struct cluster *cluster, const struct member *member)
{
	int first = -1;

	for_each_rail (rail, member) {
		int hop = exclusive_hop(cluster, member, rail);

		if (hop >= 0 && first >= 0 && hop != first)
			return true;
		first = hop >= 0 ? hop : first;
	}
	return false;
}

/* Two nodes on a switch that has lost its uplink look alike, but their subnet has more rails. */
bool is_cable(const struct cluster *cluster, const struct member *member, int rail)
{
	return exclusive_hop(cluster, member, rail) >= 0 &&
	       (member->facts[rail].subnet_size == 2 || is_in_cabled_ring(cluster, member));
}

bool leads_past_neighbours(const struct cluster *cluster, const struct member *member, int rail)
{
	if (all_pairs(cluster) || member->facts[rail].subnet_size != 2)
		return false;
	for_each_hop (hop, cluster) {
		const struct member *peer = neighbour(cluster, member, hop);

		if (first_in_subnet(member, rail, peer) >= 0 ||
		    (counterpart(member, rail, peer) >= 0 &&
		     peer->facts[counterpart(member, rail, peer)].summary.working > 1))
			return false;
	}
	return true;
}

static bool is_usable(const struct route *route)
{
	return (route->in_use || route->result == PROBE_OK) && route->bytes_per_second != 0;
}

bool device_reaches(const struct member *member, uint32_t device, int hop)
{
	for_each_rail (rail, member)
		if (member->profile.rails[rail].device == device &&
		    is_usable(route_at(member, hop, rail)))
			return true;
	for_each_standby (standby, member)
		if (member->profile.standbys[standby].device == device &&
		    is_usable(standby_route_at(member, hop, standby)))
			return true;
	return false;
}

bool device_reaches_any(const struct cluster *cluster, const struct member *member, uint32_t device)
{
	for_each_hop (hop, cluster)
		if (device_reaches(member, device, hop))
			return true;
	return false;
}
