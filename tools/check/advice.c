/*
 * A faulty rail stays in: the plugin works around it, and the other nodes need theirs. So a value
 * only leaves out dead ends and management NICs, and only if it takes nothing else from any node.
 */
#include "tools/check/advice.h"

#include <stdio.h>

#include "plugin/topology/topology.h"
#include "tools/check/wiring.h"

static bool is_kept(const struct member *member, int rail)
{
	return rail >= 0 && !member->facts[rail].dead_end && !member->facts[rail].is_management;
}

/* Returns false if a device would have no rail, or more than can be named. */
static bool name_rails(struct advice *advice, const struct member *member)
{
	int length = 0;

	for (uint32_t device = 0; device < device_count(&member->profile); device++) {
		int joined = 0;

		for_each_rail (rail, member) {
			if (member->profile.rails[rail].device != device || !is_kept(member, rail))
				continue;
			length += sprintf(advice->rails + length, "%s%s",
					  joined   ? ","
					  : length ? ";"
						   : "",
					  rail_setting_name(rail_name(member, rail)).s);
			joined++;
		}
		if (!joined || joined > GROUP_RAILS_MAX)
			return false;
	}
	return true;
}

/* The plugin reports a named rail as down toward each peer that it does not reach. */
static bool keeps_routes(const struct cluster *cluster, const struct member *member, int hop)
{
	const struct member *peer = neighbour(cluster, member, hop);
	uint64_t served = 0, still_served = 0;

	for_each_rail (rail, member) {
		const struct route *route = route_at(member, hop, rail);
		uint64_t device = UINT64_C(1)
				  << member->profile.rails[rail].device % NODE_RAILS_MAX;

		if (route_fails(route) && is_cable(cluster, member, rail))
			return false;
		if (!route_works(route))
			continue;
		if (is_kept(member, rail) && !is_kept(peer, route->peer_rail))
			return false;
		served |= device;
		still_served |= is_kept(member, rail) ? device : 0;
	}
	return served == still_served;
}

/* With named rails, an interface that is no device's own is no standby either. */
static bool keeps_standbys(const struct cluster *cluster, const struct member *member)
{
	for_each_standby (standby, member) {
		int lent = rail_named(&member->profile, member->profile.standbys[standby].name);

		if (lent < 0 && summarise_standby(cluster, member, standby).working)
			return false;
	}
	return true;
}

static bool loses_nothing(const struct cluster *cluster, const struct member *member)
{
	for_each_hop (hop, cluster)
		if (!keeps_routes(cluster, member, hop))
			return false;
	return keeps_standbys(cluster, member);
}

/* A node that reaches nobody is left out of account: no choice of rails would help it. */
struct advice advise(const struct cluster *cluster)
{
	struct advice common = {0};

	for_each_member (member, cluster) {
		struct advice own = {.leaves_out_any = common.leaves_out_any};

		if (member->presence != NODE_PRESENT || !live_rails(member))
			continue;
		if (!name_rails(&own, member) || !loses_nothing(cluster, member) ||
		    (*common.rails && strcmp(own.rails, common.rails) != 0))
			return (struct advice){0};
		for_each_rail (rail, member)
			own.leaves_out_any |= !is_kept(member, rail);
		common = own;
	}
	return common;
}
