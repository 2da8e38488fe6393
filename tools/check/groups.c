#include "tools/check/groups.h"

#include "tools/check/counters.h"

static const char *host_of(const struct member *member)
{
	return member && *member->host ? member->host : NULL;
}

static json_t *ends_json(const struct finding *finding)
{
	const struct end *here = &finding->here, *there = &finding->there;

	return json_pack("{si ss? ss? so? ss? ss? sb so?}", "rank", here->member->rank, "host",
			 host_of(here->member), "rail", here->rail, "peer_rank",
			 there->member ? json_integer(there->member->rank) : NULL, "peer_host",
			 host_of(there->member), "peer_rail", there->rail, "blamed",
			 finding->blames, "nic_counters", finding_counters_json(finding));
}

static void join(json_t *group, const struct finding *finding)
{
	json_t *nodes = json_object_get(group, "nodes");
	size_t count = json_array_size(nodes);
	int rank = finding->here.member->rank;

	if (!count || json_integer_value(json_array_get(nodes, count - 1)) != rank)
		json_array_append_new(nodes, json_integer(rank));
	json_array_append_new(json_object_get(group, "ends"), ends_json(finding));
}

json_t *findings_grouped(const struct findings *findings, bool loosely)
{
	json_t *by_key = json_object();
	json_t *groups = json_array();

	for_each_finding (finding, findings) {
		const char *severity = severity_name(finding->severity);
		struct text key = text_format("%s %s %s %s", severity, finding->kind,
					      finding->here.rail ?: "",
					      loosely ? finding->brief : finding->message.s);
		json_t *group = json_object_get(by_key, key.s);

		if (!group) {
			group = json_pack("{ss sb ss s[] ss? ss s[]}", "kind", finding->kind,
					  "problem", finding->severity != SEVERITY_HARMLESS,
					  "severity", severity, "nodes", "rail", finding->here.rail,
					  "message", finding->message.s, "ends");
			json_object_set_new(by_key, key.s, group);
			json_array_append(groups, group);
		}
		join(group, finding);
	}
	json_decref(by_key);
	return groups;
}
