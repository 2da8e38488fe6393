#include <math.h>

#include "tools/check/groups.h"
#include "tools/check/report.h"
#include "tools/report.h"

static const char *or_null(const char *text)
{
	return *text ? text : NULL;
}

static json_t *rail_json(const struct member *member, int index)
{
	const struct rail_profile *rail = &member->profile.rails[index];

	return json_pack("{ss sI sI so? ss? sb ss}", "name", rail->name, "device",
			 (json_int_t)rail->device, "link_mbps", (json_int_t)rail->link_mbps, "mtu",
			 rail->mtu ? json_integer(rail->mtu) : NULL, "address",
			 or_null(rail->address), "link_down", link_is_down(member, index),
			 "gpu_memory", gpu_result_name(member->gpu_trials.rails[index].result));
}

static json_t *standby_json(const struct cluster *cluster, const struct member *member, int index)
{
	const struct standby_profile *standby = &member->profile.standbys[index];
	int reached =
		member->standby_routes ? summarise_standby(cluster, member, index).working : 0;

	return json_pack("{ss sI si ss}", "name", standby->name, "device",
			 (json_int_t)standby->device, "nodes_reached", reached, "gpu_memory",
			 gpu_result_name(member->gpu_trials.standbys[index].result));
}

static json_t *node_json(const struct cluster *cluster, const struct member *member)
{
	const struct profile *profile = &member->profile;
	json_t *rails = json_array(), *standbys = json_array();
	json_t *node = json_pack("{si ss? ss}", "rank", member->rank, "host", or_null(member->host),
				 "state", presence_name(member->presence));

	for_each_rail (rail, member)
		json_array_append_new(rails, rail_json(member, rail));
	for_each_standby (standby, member)
		json_array_append_new(standbys, standby_json(cluster, member, standby));
	if (*profile->version)
		json_object_update_new(node, json_pack("{ss ss ss}", "version", profile->version,
						       "libfabric",
						       text_libfabric(profile->libfabric_version).s,
						       "provider", profile->provider));
	json_object_update_new(node, json_pack("{so so}", "rails", rails, "standbys", standbys));
	return node;
}

static json_t *path_json(const struct cluster *cluster, const struct member *member, int hop,
			 int rail)
{
	const struct member *peer = neighbour(cluster, member, hop);
	const struct route *route = route_at(member, hop, rail);

	return json_pack("{si si ss ss? ss so so}", "from", member->rank, "to", peer->rank, "rail",
			 rail_name(member, rail), "peer_rail", rail_name(peer, route->peer_rail),
			 "result", probe_result_name(route->result), "rtt_seconds",
			 report_number(route->rtt_ns ? route->rtt_ns / 1e9 : NAN),
			 "bytes_per_second", report_number(route->bytes_per_second));
}

static json_t *exclusions_json(const struct verdict *verdict)
{
	json_t *nodes = json_array();

	for (int rank = 0; rank < verdict->cluster->size; rank++) {
		const struct exclusion *exclusion = &verdict->exclusions[rank];

		if (*exclusion->reason)
			json_array_append_new(nodes, json_pack("{si ss? ss}", "rank", rank, "host",
							       or_null(exclusion->name), "reason",
							       exclusion->reason));
	}
	return json_pack("{ss so}", "hosts", verdict->excluded_hosts, "nodes", nodes);
}

void report_as_json(FILE *out, const struct verdict *verdict)
{
	const struct cluster *cluster = verdict->cluster;
	json_t *nodes = json_array(), *paths = json_array();

	for (int rank = 0; rank < cluster->size; rank++)
		json_array_append_new(nodes, node_json(cluster, &cluster->members[rank]));
	for_each_member (member, cluster)
		for_each_hop (hop, cluster)
			for_each_rail (rail, member)
				json_array_append_new(paths, path_json(cluster, member, hop, rail));

	json_t *document = json_pack(
		"{sb ss so so ss? sb so so}", "ok", verdict->severity == SEVERITY_HARMLESS,
		"severity", severity_name(verdict->severity), "findings",
		findings_grouped(&verdict->findings, false), "exclude", exclusions_json(verdict),
		"rails", or_null(verdict->advice.rails), "all_pairs", all_pairs(cluster), "nodes",
		nodes, "paths", paths);

	json_dumpf(document, out, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
	fputc('\n', out);
	json_decref(document);
}
