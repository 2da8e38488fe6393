#include "tools/check/findings.h"

#include <stdlib.h>

#include "tools/check/wiring.h"
#include "tools/run/allocate.h"

void findings_append(struct findings *findings, const struct finding *finding)
{
	if (findings->count == findings->room) {
		struct finding *old = findings->list;

		findings->room = 2 * findings->room + 16;
		findings->list = must_allocate(findings->room, sizeof(*old));
		if (old)
			memcpy(findings->list, old, findings->count * sizeof(*old));
		free(old);
	}
	findings->list[findings->count++] = *finding;
}

struct end far_end(const struct cluster *cluster, const struct member *member, int hop, int rail)
{
	const struct member *peer = neighbour(cluster, member, hop);
	const struct route *route = route_at(member, hop, rail);

	return end_at(peer, route->result == PROBE_OK ? route->peer_rail
						      : counterpart(member, rail, peer));
}

struct end any_far_end(const struct cluster *cluster, const struct member *member, int rail)
{
	const char *subnet = member->profile.rails[rail].subnet;
	struct end first = {0};

	for_each_hop (hop, cluster) {
		struct end end = far_end(cluster, member, hop, rail);
		const struct profile *theirs = &end.member->profile;

		if (!end.rail)
			continue;
		/* On a direct cable, a rail of the same name may lead to a third node. */
		if (!strcmp(subnet, theirs->rails[rail_named(theirs, end.rail)].subnet))
			return end;
		first = first.rail ? first : end;
	}
	return first;
}
