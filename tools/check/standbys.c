/* Standbys that would not take over. */
#include "tools/check/inquiry.h"

static int standby_like(const struct standby_profile *model, const struct member *member)
{
	for_each_standby (standby, member) {
		const struct standby_profile *profile = &member->profile.standbys[standby];

		if (profile->device == model->device && !strcmp(profile->name, model->name))
			return standby;
	}
	return -1;
}

static bool works_elsewhere(const struct cluster *cluster, const struct standby_profile *model)
{
	for_each_member (other, cluster) {
		int standby = standby_like(model, other);

		if (standby >= 0 && summarise_standby(cluster, other, standby).working)
			return true;
	}
	return false;
}

static void judge_standby(struct findings *findings, const struct member *member, int standby)
{
	const struct cluster *cluster = findings->cluster;
	const struct standby_profile *profile = &member->profile.standbys[standby];
	struct rail_summary summary = summarise_standby(cluster, member, standby);
	int lent = rail_named(&member->profile, profile->name);

	/*
	 * A NIC that fails its own device too has its finding there, and so has
	 * a node that is cut off.
	 */
	if (summary.working || !summary.failing || !live_rails(member) ||
	    (lent >= 0 && (!rail_is_live(member, lent) || link_is_down(member, lent))))
		return;

	bool has_witness = works_elsewhere(cluster, profile);
	struct end here = {member, profile->name};

	/* Any slow interface is taken for a standby, a BMC's too. */
	if (lent < 0 && !has_witness)
		FIND(findings, "unused", SEVERITY_HARMLESS, here, .brief = "is unused",
		     .message = {"a slow interface that leads to no node, and so is no standby"});
	else
		FIND(findings, "standby", SEVERITY_DEGRADED, here,
		     lent < 0 ? (struct end){0} : any_far_end(cluster, member, lent),
		     .blames = has_witness, .brief = "fails as a standby",
		     .message = text_format("reaches no node as a standby of device %u (%s), so it "
					    "cannot take over; compare `railscope info` with a "
					    "neighbour's, and look at the cable",
					    profile->device, route_failure_name(summary.failure)));
}

void find_dead_standbys(struct findings *findings, const struct member *member)
{
	for_each_standby (standby, member)
		judge_standby(findings, member, standby);
}
