/* Nodes that did not see the check through. */
#include "tools/check/inquiry.h"

static bool is_cut_off(const struct member *member)
{
	return member->presence != NODE_PRESENT || (*member->trouble && !live_rails(member));
}

/* A call fails at both ends. Where a neighbour is gone or cut off, this end is the victim. */
static void find_error(struct findings *findings, const struct member *member)
{
	const struct cluster *cluster = findings->cluster;
	bool others_work = false;

	for_each_hop (hop, cluster) {
		if (live_rails(member) && is_cut_off(neighbour(cluster, member, hop)))
			return;
		others_work |= live_rails(neighbour(cluster, member, hop)) > 0;
	}
	FIND(findings, "error", SEVERITY_FATAL, whole_node(member),
	     .blames = others_work && !live_rails(member), .brief = "the plugin failed a call",
	     .message = text_format("%s", member->trouble));
}

void find_absent_nodes(struct findings *findings)
{
	const struct cluster *cluster = findings->cluster;
	int arrived = 0;

	for (int rank = 0; rank < cluster->size; rank++)
		arrived += cluster->members[rank].presence != NODE_MISSING;
	for (int rank = 0; rank < cluster->size; rank++) {
		const struct member *member = &cluster->members[rank];
		const char *kind = presence_name(member->presence);

		/* If nobody has reached rank 0, the fault may as well be there. */
		if (member->presence == NODE_MISSING)
			FIND(findings, kind, SEVERITY_FATAL, whole_node(member),
			     .blames = arrived > 1, .brief = "never arrived at the check",
			     .message = {"never arrived: not started, or cannot reach rank 0"});
		else if (member->presence == NODE_LOST)
			FIND(findings, kind, SEVERITY_FATAL, whole_node(member), .blames = true,
			     .brief = "stopped answering",
			     .message = {"arrived, and then went away or stopped answering"});
		else if (member->presence == NODE_BROKEN)
			FIND(findings, kind, SEVERITY_FATAL, whole_node(member), .blames = true,
			     .brief = "the plugin did not start",
			     .message = text_format("the plugin did not start: %s",
						    member->profile.error));
		else if (*member->trouble)
			find_error(findings, member);
	}
}
