/*
 * Blame follows reach. A rail that reaches nobody is the culprit, and those that cannot reach it
 * are not. It takes a witness to blame a node: its like must work between two others.
 */
#include <stdlib.h>

#include "mismatch.h"
#include "tools/check/inquiry.h"
#include "tools/run/allocate.h"

static const struct symptom {
	const char *kind;
	const char *brief;
	const char *meaning; /* NULL where mismatch_advice() has it */
} symptoms[PROBE_RESULT_COUNT] = {
	[PROBE_OK] = {"no_path", "fails transfers", "probes pass, and a transfer does not"},
	[PROBE_TIMEOUT] = {"no_path", "reaches no node",
			   "nothing answers; look at the cable, the switch port and "
			   "the firewall"},
	[PROBE_UNREACHABLE] = {"no_path", "has no route",
			       "the rail has no route of its own to the peer"},
	[PROBE_WRONG_SERVICE] = {"no_path", "reaches a stranger",
				 "something else answers at the peer's address"},
	[PROBE_WRONG_INTERFACE] = {"misrouting", "is misrouted",
				   "its traffic leaves by another interface; give it a subnet of "
				   "its own, or a rule 'ip rule add from ADDRESS table N' with "
				   "arp_ignore=1 and arp_announce=2"},
	[PROBE_VERSION_MISMATCH] = {"version", "has another wire version",
				    "the plugins' wire versions differ; install one "
				    "release everywhere"},
	[PROBE_SIZE_LIMITED] = {"mtu", "loses large packets",
				"small packets pass and full-size ones are lost; compare "
				"the MTU of both ends and of the switches"},
	[PROBE_LINK_LAYER_MISMATCH] = {"addressing", "is addressed wrongly", NULL},
	[PROBE_PARTITION_MISMATCH] = {"addressing", "is addressed wrongly", NULL},
	[PROBE_GID_FAMILY_MISMATCH] = {"addressing", "is addressed wrongly", NULL},
	[PROBE_ROCE_VERSION_MISMATCH] = {"addressing", "is addressed wrongly", NULL},
	[PROBE_IP_FAMILY_MISMATCH] = {"addressing", "is addressed wrongly", NULL},
	[PROBE_PROVIDER_MISMATCH] = {"version", "has another provider", NULL},
};

static struct text describe(const char *what, enum probe_result result)
{
	return text_format("%s (%s): %s", what, route_failure_name(result),
			   symptoms[result].meaning ?: mismatch_advice(result));
}

static bool has_any_link(const struct member *member)
{
	for_each_rail (rail, member)
		if (!member->facts[rail].dead_end && !link_is_down(member, rail))
			return true;
	return false;
}

/* Whether the peer is known to have nothing that this rail could reach. */
static bool offers_nothing(const struct member *member, int rail, const struct member *peer)
{
	int twin = counterpart(member, rail, peer);

	if (peer->presence != NODE_PRESENT || !has_any_link(peer))
		return true;
	return twin < 0 ? real_rails(peer) < real_rails(member) : link_is_down(peer, twin);
}

bool is_stranded(const struct cluster *cluster, const struct member *member, int rail)
{
	if (rail_is_live(member, rail) || link_is_down(member, rail))
		return false;
	for_each_hop (hop, cluster)
		if (!offers_nothing(member, rail, neighbour(cluster, member, hop)))
			return false;
	return true;
}

static bool has_witness(const struct cluster *cluster, const struct member *member, int rail)
{
	struct end there = any_far_end(cluster, member, rail);

	/* Both ends of a dead cable are alike, however well the other cables do. */
	if (member->facts[rail].subnet_size == 2 && there.rail &&
	    !rail_is_live(there.member, rail_named(&there.member->profile, there.rail)))
		return false;
	for_each_member (other, cluster) {
		int twin = counterpart(member, rail, other);

		if (other != member && (twin < 0 ? !live_rails(member) && live_rails(other)
						 : rail_is_live(other, twin)))
			return true;
	}
	return false;
}

static struct finding about_dead_rail(const struct cluster *cluster, const struct member *member,
				      int rail)
{
	enum probe_result failure = member->facts[rail].summary.failure;
	bool survives = !cluster->hop_count ||
			device_reaches_any(cluster, member, member->profile.rails[rail].device);
	struct finding finding = {
		symptoms[failure].kind,
		survives ? SEVERITY_DEGRADED : SEVERITY_FATAL,
		end_at(member, rail),
		any_far_end(cluster, member, rail),
		.blames = link_is_down(member, rail) || has_witness(cluster, member, rail),
		.brief = symptoms[failure].brief,
		.message = describe("reaches no node", failure),
	};

	if (link_is_down(member, rail)) {
		finding.kind = "no_path";
		finding.brief = "has no link";
		finding.message = text_format(
			"its link is down%s; look at the cable, the switch port and the "
			"interface's address",
			member->profile.rails[rail].link_is_down ? "" : ", since the check began");
	}
	return finding;
}

static void note_unused(struct findings *findings, const struct member *member, int rail,
			const char *why)
{
	FIND(findings, "unused", SEVERITY_HARMLESS, end_at(member, rail), .brief = "is unused",
	     .message = text_format("%s", why));
}

/* Whether several rails all reach nobody, for one cause, which is then the whole node's. */
static bool all_fail_as(const struct member *member, int model)
{
	for_each_rail (rail, member)
		if (!member->facts[rail].dead_end &&
		    (rail_is_live(member, rail) || link_is_down(member, rail) ||
		     member->facts[rail].summary.failure != member->facts[model].summary.failure))
			return false;
	return real_rails(member) > 1;
}

void find_dead_rails(struct findings *findings, const struct member *member)
{
	const struct cluster *cluster = findings->cluster;

	for_each_rail (rail, member) {
		const struct rail_facts *facts = &member->facts[rail];
		bool is_down = link_is_down(member, rail);

		if (!is_down && (facts->summary.working || !facts->summary.failing))
			continue;

		if (facts->dead_end) {
			note_unused(findings, member, rail, facts->dead_end);
		} else if (!is_down && leads_past_neighbours(cluster, member, rail)) {
			note_unused(
				findings, member, rail,
				"its cable leads to a node that was not its neighbour; list the "
				"hosts in the order of their cables, or raise --neighbours");
		} else if (!is_stranded(cluster, member, rail)) {
			struct finding finding = about_dead_rail(cluster, member, rail);

			if (all_fail_as(member, rail) ||
			    (!is_down && facts->summary.failure == PROBE_VERSION_MISMATCH))
				finding.here.rail = finding.there.rail = NULL;
			findings_append(findings, &finding);
			if (!finding.here.rail)
				return;
		}
	}
}

/*
 * Whether the rail's failure toward this neighbour follows from what is
 * wrong with the neighbour.
 */
static bool lacks_counterpart(const struct cluster *cluster, const struct member *member, int hop,
			      int rail)
{
	const struct member *peer = neighbour(cluster, member, hop);
	int twin = counterpart(member, rail, peer);
	int failing = 0;

	if (twin >= 0)
		return !rail_is_live(peer, twin) || link_is_down(peer, twin);
	/* Without names to go by, as many may fail as the neighbour has fewer that live. */
	for_each_rail (other, member)
		failing += route_fails(route_at(member, hop, other)) && rail_is_live(member, other);
	return failing <= real_rails(member) - live_rails(peer);
}

static bool is_broken(const struct cluster *cluster, const struct member *member, int hop, int rail)
{
	return route_fails(route_at(member, hop, rail)) && rail_is_live(member, rail) &&
	       !link_is_down(member, rail) &&
	       neighbour(cluster, member, hop)->presence == NODE_PRESENT &&
	       !is_cable(cluster, member, rail) && !lacks_counterpart(cluster, member, hop, rail);
}

static int broken_routes(const struct cluster *cluster, const struct member *member, int rail)
{
	int count = 0;

	for_each_hop (hop, cluster)
		count += rail >= 0 && is_broken(cluster, member, hop, rail);
	return count;
}

/* The end that fails toward more nodes is the culprit. Where both fail alike, both are named. */
static void judge_route(struct findings *findings, const struct member *member, int hop, int rail)
{
	const struct cluster *cluster = findings->cluster;
	const struct member *peer = neighbour(cluster, member, hop);
	enum probe_result result = route_at(member, hop, rail)->result;
	int ours = broken_routes(cluster, member, rail);
	int theirs = broken_routes(cluster, peer, counterpart(member, rail, peer));
	bool survives = device_reaches(member, member->profile.rails[rail].device, hop);
	struct text what = text_format("does not reach %s", rank_title(peer->rank, peer->host).s);

	if (theirs > 1 && ours == 1)
		return;
	FIND(findings, symptoms[result].kind, survives ? SEVERITY_DEGRADED : SEVERITY_FATAL,
	     end_at(member, rail), far_end(cluster, member, hop, rail),
	     .blames = ours > 1 && theirs <= 1, .brief = "misses some nodes",
	     .message = describe(what.s, result));
}

void find_broken_routes(struct findings *findings, const struct member *member)
{
	const struct cluster *cluster = findings->cluster;

	for_each_hop (hop, cluster) {
		const struct member *peer = neighbour(cluster, member, hop);
		bool were_probed = member->presence == NODE_PRESENT && !*member->trouble &&
				   peer->presence == NODE_PRESENT && !*peer->trouble;

		for_each_rail (rail, member) {
			if (were_probed && route_at(member, hop, rail)->result == PROBE_NONE)
				FIND(findings, "error", SEVERITY_DEGRADED, end_at(member, rail),
				     far_end(cluster, member, hop, rail), .brief = "was not probed",
				     .message = text_format("the plugin told of no probe toward %s",
							    rank_title(peer->rank, peer->host).s));
			else if (member->presence == NODE_PRESENT &&
				 is_broken(cluster, member, hop, rail))
				judge_route(findings, member, hop, rail);
		}
	}
}

static bool is_cabled_to(const struct cluster *cluster, const struct member *member, int hop)
{
	for_each_rail (rail, member)
		if (route_works(route_at(member, hop, rail)) && is_cable(cluster, member, rail))
			return true;
	return false;
}

/* `doomed` tells by rank whether a node has a fatal finding. */
static void judge_pairs_of(struct findings *findings, const struct member *member,
			   const bool *doomed)
{
	const struct cluster *cluster = findings->cluster;
	bool in_ring = is_in_cabled_ring(cluster, member);
	bool has_strangers = false;

	for_each_hop (hop, cluster) {
		const struct member *peer = neighbour(cluster, member, hop);
		uint32_t device = 0;

		if (in_ring && is_in_cabled_ring(cluster, peer)) {
			has_strangers |= !is_cabled_to(cluster, member, hop);
			continue;
		}
		while (device < device_count(&member->profile) &&
		       device_reaches(member, device, hop))
			device++;
		if (device < device_count(&member->profile) && !doomed[peer->rank])
			FIND(findings, "no_path", SEVERITY_FATAL, whole_node(member),
			     whole_node(peer), .brief = "cannot connect to some nodes",
			     .message =
				     text_format("device %u has no rail or standby that reaches %s",
						 device, rank_title(peer->rank, peer->host).s));
	}
	if (has_strangers)
		FIND(findings, "cabled", SEVERITY_HARMLESS, whole_node(member),
		     .brief = "is in a cabled ring",
		     .message = {"is in a ring of direct cables. Traffic to any but the next nodes "
				 "needs another network, or NCCL_ALGO=Ring and ranks in the "
				 "cables' order"});
}

void find_cut_pairs(struct findings *findings)
{
	bool *doomed = must_allocate((size_t)findings->cluster->size, sizeof(bool));

	for_each_finding (finding, findings)
		doomed[finding->here.member->rank] |= finding->severity == SEVERITY_FATAL;
	for_each_member (member, findings->cluster)
		if (!doomed[member->rank])
			judge_pairs_of(findings, member, doomed);
	free(doomed);
}
