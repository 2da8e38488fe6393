/* What each rail is for and what may be expected of it, going by the whole cluster. */
#pragma once

#include "tools/check/cluster.h"

/* Sets every member's `facts` from what has been probed and measured so far. */
void cluster_assess(struct cluster *cluster);

/* The rest read those facts. */

static inline bool rail_is_live(const struct member *member, int rail)
{
	return member->facts[rail].summary.working;
}

int real_rails(const struct member *member); /* all but its dead ends */
int live_rails(const struct member *member); /* that reach a node */

bool route_is_slow(const struct cluster *cluster, const struct member *member, int hop, int rail);
