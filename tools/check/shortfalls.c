/*
 * Where a node falls short of --expect-rails or --min-rate, which no
 * comparison of nodes can show.
 */
#include <math.h>

#include "tools/check/inquiry.h"

/* A rail that only lacks a peer is not this node's loss. */
static bool counts(const struct cluster *cluster, const struct member *member, int rail)
{
	return !member->facts[rail].dead_end && !link_is_down(member, rail) &&
	       (rail_is_live(member, rail) || is_stranded(cluster, member, rail));
}

/* A rail that is there and fails has a finding of its own, which says whom to blame. */
static void require_findings(struct findings *findings, const struct member *member, int rail)
{
	for_each_finding (finding, findings)
		if (finding->here.member == member && finding->here.rail == rail_name(member, rail))
			finding->is_required |= finding->severity != SEVERITY_HARMLESS;
}

static void expect_count(struct findings *findings, const struct member *member)
{
	int expected = findings->cluster->standards.rail_count;
	int present = 0, working = 0;

	for_each_rail (rail, member) {
		bool is_for_jobs =
			!member->facts[rail].dead_end && !member->facts[rail].is_management;

		present += is_for_jobs;
		working += is_for_jobs && counts(findings->cluster, member, rail);
	}
	for_each_rail (rail, member)
		if (working < expected && !counts(findings->cluster, member, rail))
			require_findings(findings, member, rail);
	if (present < expected)
		FIND(findings, "rail_count", SEVERITY_DEGRADED, whole_node(member), .blames = true,
		     .is_required = true, .brief = "has too few rails",
		     .message = text_format("has %d rail%s, and --expect-rails is %d; `railscope "
					    "info` there says why each other NIC is unused",
					    present, present == 1 ? "" : "s", expected));
}

static void expect_name(struct findings *findings, const struct member *member, const char *name)
{
	int rail = rail_named(&member->profile, name);

	if (rail < 0 || member->facts[rail].dead_end)
		FIND(findings, "rail_count", SEVERITY_DEGRADED, {member, name}, .blames = true,
		     .is_required = true, .brief = "is missing",
		     .message = {
			     "is expected, and is no rail that a job could use; `railscope info` "
			     "there says why"});
	else if (!counts(findings->cluster, member, rail))
		require_findings(findings, member, rail);
}

static double best_reception(const struct cluster *cluster, const struct member *member, int rail)
{
	double best = NAN;

	for_each_hop (hop, cluster) {
		const struct member *peer = neighbour(cluster, member, hop);

		for_each_rail (theirs, peer) {
			const struct route *route = route_at(peer, hop_back(cluster, hop), theirs);

			if (route->peer_rail == rail && route->bytes_per_second > 0)
				best = fmax(best, route->bytes_per_second);
		}
	}
	return best;
}

/* The best that it does with any neighbour, in the direction in which that is less. */
static double capacity(const struct cluster *cluster, const struct member *member, int rail)
{
	return fmin(member->facts[rail].summary.best_bytes_per_second,
		    best_reception(cluster, member, rail));
}

static void expect_rate(struct findings *findings, const struct member *member, int rail)
{
	const struct cluster *cluster = findings->cluster;
	double least = cluster->standards.least_rate;
	double rate = capacity(cluster, member, rail);
	bool has_witness = false;

	if (isnan(rate) || rate >= least)
		return;
	for_each_hop (hop, cluster) {
		const struct route *route = route_at(member, hop, rail);

		has_witness |= route->bytes_per_second > 0 &&
			       capacity(cluster, neighbour(cluster, member, hop),
					route->peer_rail) >= least;
	}
	FIND(findings, "min_rate", SEVERITY_DEGRADED, end_at(member, rail),
	     any_far_end(cluster, member, rail), .blames = has_witness, .is_required = true,
	     .brief = "is under the minimum rate",
	     .message = text_format("reaches %s at best, and --min-rate is %s",
				    text_bit_rate(rate).s, text_bit_rate(least).s));
}

void find_shortfalls(struct findings *findings, const struct member *member)
{
	const struct standards *standards = &findings->cluster->standards;

	if (standards->rail_count)
		expect_count(findings, member);
	for (int i = 0; i < standards->rail_names.count; i++)
		expect_name(findings, member, standards->rail_names.names[i]);
	for_each_rail (rail, member)
		expect_rate(findings, member, rail);
}
