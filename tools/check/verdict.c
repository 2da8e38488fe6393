#include "tools/check/verdict.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/options.h"
#include "tools/check/inquiry.h"
#include "tools/check/slowness.h"
#include "tools/run/allocate.h"

static void inquire(struct findings *findings)
{
	find_absent_nodes(findings);
	for_each_member (member, findings->cluster)
		find_dead_rails(findings, member);
	find_odd_nodes(findings);
	for_each_member (member, findings->cluster) {
		if (member->presence != NODE_PRESENT)
			continue;
		find_broken_routes(findings, member);
		find_gpu_faults(findings, member);
		find_dead_standbys(findings, member);
		find_slow_rails(findings, member);
		find_shortfalls(findings, member);
	}
	find_cut_pairs(findings);
}

static struct findings worst_first(const struct findings *all)
{
	struct findings sorted = {.cluster = all->cluster};

	for (int severity = SEVERITY_FATAL; severity >= SEVERITY_HARMLESS; severity--)
		for_each_finding (finding, all)
			if ((int)finding->severity == severity)
				findings_append(&sorted, finding);
	return sorted;
}

static struct text summary_of(const struct finding *finding)
{
	const char *rail = finding->here.rail;

	return text_format("%s%s%s", rail ?: "", rail ? " " : "", finding->brief);
}

/* A fault that every node has is the cluster's, and draining them all would mend nothing. */
static void excuse_shared_faults(const struct findings *findings)
{
	const struct cluster *cluster = findings->cluster;
	json_t *sufferers = json_object(); /* a set of ranks for each summary */
	size_t present = 0, arrived = 0;

	for (int rank = 0; rank < cluster->size; rank++) {
		present += cluster->members[rank].presence == NODE_PRESENT;
		arrived += cluster->members[rank].presence != NODE_MISSING;
	}
	for_each_finding (finding, findings) {
		struct text key = summary_of(finding);

		if (!json_object_get(sufferers, key.s))
			json_object_set_new(sufferers, key.s, json_object());
		json_object_set_new(json_object_get(sufferers, key.s),
				    text_format("%d", finding->here.member->rank).s, json_null());
	}
	for_each_finding (finding, findings) {
		enum presence presence = finding->here.member->presence;
		size_t count = json_object_size(json_object_get(sufferers, summary_of(finding).s));

		if (count > 1 && presence != NODE_MISSING &&
		    count >= (presence == NODE_PRESENT ? present : arrived))
			finding->blames = false;
	}
	json_decref(sufferers);
}

static bool fails_check(const struct finding *finding, enum severity fail_on)
{
	return finding->severity >= fail_on || finding->is_required;
}

/* The worst finding gives the reason. */
static void give_reason(struct exclusion *exclusion, const struct finding *finding)
{
	static const char more[] = ", and more";
	struct text reason = text_format(REASON_PREFIX "%s", summary_of(finding).s);
	size_t length = strlen(exclusion->reason);

	if (!length)
		snprintf(exclusion->reason, REASON_BYTES, "%.63s", reason.s);
	else if (strcmp(exclusion->reason, reason.s) != 0 && !strstr(exclusion->reason, more) &&
		 length + sizeof(more) <= REASON_BYTES)
		memcpy(exclusion->reason + length, more, sizeof(more));
}

/* Slurm calls a node by its short name, unless its own list says otherwise. */
static void give_name(struct exclusion *exclusion, const char *host, const struct hostlist *hosts)
{
	int index = *host ? hostlist_find(hosts, host) : -1;
	const char *name = index < 0 ? host : hosts->names[index];
	size_t length = index >= 0 || host_is_address(name) ? strlen(name) : strcspn(name, ".");

	snprintf(exclusion->name, sizeof(exclusion->name), "%.*s", (int)length, name);
}

static char *list_excluded(const struct verdict *verdict, const struct hostlist *hosts)
{
	const struct cluster *cluster = verdict->cluster;
	const char **names = must_allocate((size_t)cluster->size, sizeof(*names));
	size_t count = 0;

	for (int rank = 0; rank < cluster->size; rank++) {
		struct exclusion *exclusion = &verdict->exclusions[rank];

		if (*exclusion->reason)
			give_name(exclusion, cluster->members[rank].host, hosts);
		if (*exclusion->name)
			names[count++] = exclusion->name;
	}

	char *list = hostlist_format(names, count);

	free(names);
	return list;
}

struct verdict verdict_reach(struct cluster *cluster, enum severity fail_on,
			     const struct hostlist *hosts)
{
	struct findings found = {.cluster = cluster};

	cluster_assess(cluster);
	inquire(&found);
	excuse_shared_faults(&found);

	struct verdict verdict = {
		.cluster = cluster,
		.findings = worst_first(&found),
		.exclusions = must_allocate((size_t)cluster->size, sizeof(struct exclusion)),
		.advice = advise(cluster),
	};

	free(found.list);
	verdict.severity =
		verdict.findings.count ? verdict.findings.list->severity : SEVERITY_HARMLESS;
	for_each_finding (finding, &verdict.findings) {
		verdict.fails |= fails_check(finding, fail_on);
		if (fails_check(finding, fail_on) && finding->blames)
			give_reason(&verdict.exclusions[finding->here.member->rank], finding);
	}
	verdict.excluded_hosts = list_excluded(&verdict, hosts);
	return verdict;
}

void verdict_free(struct verdict *verdict)
{
	free(verdict->findings.list);
	free(verdict->exclusions);
	free(verdict->excluded_hosts);
}

struct outcome verdict_outcome(const struct verdict *verdict, int rank, bool per_node)
{
	struct outcome outcome = {.status = verdict->fails ? EXIT_PROBLEM : EXIT_FINE};

	if (!per_node || !verdict->fails)
		return outcome;
	memcpy(outcome.reason, verdict->exclusions[rank].reason, sizeof(outcome.reason));
	outcome.status = *outcome.reason ? EXIT_PROBLEM : EXIT_PROBLEM_ELSEWHERE;
	return outcome;
}
