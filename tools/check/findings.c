/* From what was probed and measured to who is at fault. One cause should make one finding. */
#include "mismatch.h"
#include "tools/check/inquiry.h"

static void find_absent(const struct inquiry *inquiry)
{
	for (int rank = 0; rank < inquiry->cluster->size; rank++) {
		const struct member *member = &inquiry->cluster->members[rank];
		const char *kind = presence_name(member->presence);

		if (member->presence == NODE_MISSING)
			find(inquiry, member, kind, NULL,
			     text_format("never arrived: not started, or cannot reach rank 0"));
		else if (member->presence == NODE_LOST)
			find(inquiry, member, kind, NULL,
			     text_format("arrived, and then went away or stopped answering"));
		else if (member->presence == NODE_BROKEN)
			find(inquiry, member, kind, NULL,
			     text_format("the plugin did not start: %s", member->profile.error));
		else if (*member->trouble)
			find(inquiry, member, "error", NULL, text_format("%s", member->trouble));
	}
}

static const struct symptom {
	const char *kind;
	const char *meaning; /* NULL where mismatch_advice() has it */
} symptoms[PROBE_RESULT_COUNT] = {
	[PROBE_OK] = {"no_path", "probes pass, and a transfer does not"},
	[PROBE_TIMEOUT] = {"no_path", "nothing answers; look at the cable, the switch port and "
				      "the firewall"},
	[PROBE_UNREACHABLE] = {"no_path", "the rail has no route of its own to the peer"},
	[PROBE_WRONG_SERVICE] = {"no_path", "something else answers at the peer's address"},
	[PROBE_WRONG_INTERFACE] = {"misrouting",
				   "its traffic leaves by another interface; give it a subnet of "
				   "its own, or a rule 'ip rule add from ADDRESS table N' with "
				   "arp_ignore=1 and arp_announce=2"},
	[PROBE_VERSION_MISMATCH] = {"version", "the plugins' wire versions differ; install one "
					       "release everywhere"},
	[PROBE_SIZE_LIMITED] = {"mtu", "small packets pass and full-size ones are lost; compare "
				       "the MTU of both ends and of the switches"},
	[PROBE_LINK_LAYER_MISMATCH] = {"addressing", NULL},
	[PROBE_PARTITION_MISMATCH] = {"addressing", NULL},
	[PROBE_GID_FAMILY_MISMATCH] = {"addressing", NULL},
	[PROBE_ROCE_VERSION_MISMATCH] = {"addressing", NULL},
};

static struct text describe(const char *what, enum probe_result result)
{
	return text_format("%s (%s): %s", what, route_failure_name(result),
			   symptoms[result].meaning ?: mismatch_advice(result));
}

static bool is_dead(const struct rail_summary *summary)
{
	return summary->failing && !summary->working;
}

static void find_dead_rails(const struct inquiry *inquiry, const struct member *member)
{
	const struct cluster *cluster = inquiry->cluster;

	for (unsigned rail = 0; rail < member->profile.rail_count; rail++) {
		struct rail_summary summary = summarise_rail(cluster, member, rail);
		const char *name = member->profile.rails[rail].name;

		if (!is_dead(&summary))
			continue;
		if (summary.failure == PROBE_VERSION_MISMATCH) {
			find(inquiry, member, "version", NULL,
			     describe("reaches no node", summary.failure));
			return;
		}
		if (is_idle_bridge(cluster, member, rail))
			json_object_set_new(find(inquiry, member, "unused", name,
						 text_format("a bridge that leads to no node")),
					    "problem", json_false());
		else if (member->profile.rails[rail].link_is_down)
			find(inquiry, member, "no_path", name,
			     text_format("its link is down; look at the cable, the switch port and "
					 "the interface's address"));
		else
			find(inquiry, member, symptoms[summary.failure].kind, name,
			     describe("reaches no node", summary.failure));
	}
}

/* Whether the rail's failure toward this neighbour follows from what is wrong with the neighbour.
 */
static bool lacks_counterpart(const struct cluster *cluster, int place, int hop, unsigned rail)
{
	const struct member *member = cluster->ring[place];
	const struct member *peer = neighbour(cluster, place, hop);
	int twin = rail_named(peer, member->profile.rails[rail].name);
	int failing = 0;

	if (twin >= 0)
		return !summarise_rail(cluster, peer, (unsigned)twin).working;
	/* Without names to go by, as many may fail as the neighbour has fewer that live. */
	for (unsigned i = 0; i < member->profile.rail_count; i++)
		failing += route_fails(route_at(member, hop, i)) &&
			   summarise_rail(cluster, member, i).working;
	return failing <= real_rails(cluster, member) - live_rails(cluster, peer);
}

static void find_broken_pairs(const struct inquiry *inquiry, int place, int hop)
{
	const struct cluster *cluster = inquiry->cluster;
	const struct member *member = cluster->ring[place];
	const struct member *peer = neighbour(cluster, place, hop);
	struct text what = text_format("does not reach %s", rank_title(peer->rank, peer->host).s);

	if (member->presence != NODE_PRESENT || peer->presence != NODE_PRESENT)
		return;
	for (unsigned rail = 0; rail < member->profile.rail_count; rail++) {
		const struct route *route = route_at(member, hop, rail);
		const char *name = member->profile.rails[rail].name;

		if (route->result == PROBE_NONE && !*member->trouble && !*peer->trouble)
			find(inquiry, member, "error", name,
			     text_format("%s: the plugin told of no probe", what.s));
		else if (route_fails(route) && summarise_rail(cluster, member, rail).working &&
			 !lacks_counterpart(cluster, place, hop, rail))
			find(inquiry, member, symptoms[route->result].kind, name,
			     describe(what.s, route->result));
	}
}

json_t *cluster_findings(const struct cluster *cluster)
{
	struct inquiry inquiry = {cluster, json_object()};
	json_t *list = json_array();
	const char *key;
	json_t *finding;

	find_absent(&inquiry);
	find_odd_nodes(&inquiry);
	for (int place = 0; place < cluster->ring_size; place++)
		find_dead_rails(&inquiry, cluster->ring[place]);
	for (int place = 0; place < cluster->ring_size; place++) {
		for (int hop = 0; hop < cluster->hop_count; hop++)
			find_broken_pairs(&inquiry, place, hop);
		for (unsigned rail = 0; rail < cluster->ring[place]->profile.rail_count; rail++)
			find_slow(&inquiry, place, rail);
	}
	json_object_foreach (inquiry.findings, key, finding)
		json_array_append(list, finding);
	json_decref(inquiry.findings);
	return list;
}
