#include <stdlib.h>

#include "tools/check/groups.h"
#include "tools/check/report.h"
#include "tools/check/tables.h"
#include "tools/run/allocate.h"

/* What fits a screen. */
enum { PROBLEM_LINES = 8, HARMLESS_LINES = 3, REASON_LINES = 5, TITLES_MAX = 2, HOSTS_WIDTH = 60 };

struct page {
	FILE *out;
	const struct verdict *verdict;
	bool full;
};

static const char *string_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/* A node whose name is not known goes by its rank: rank[3-5]. */
static void print_hosts(const struct page *page, const json_t *ranks)
{
	size_t count = json_array_size(ranks);
	struct text *texts = must_allocate(count, sizeof(*texts));
	const char **names = must_allocate(count, sizeof(*names));

	for (size_t i = 0; i < count; i++) {
		int rank = (int)json_integer_value(json_array_get(ranks, i));
		const char *host = page->verdict->cluster->members[rank].host;
		size_t length = host_is_address(host) ? SIZE_MAX : strcspn(host, ".");

		texts[i] = *host ? text_safe(host, length) : text_format("rank%d", rank);
		names[i] = texts[i].s;
	}

	char *list = hostlist_format(names, count);

	if (page->full || strlen(list) <= HOSTS_WIDTH)
		fputs(list, page->out);
	else
		fprintf(page->out, "%.*s... (%zu nodes)", HOSTS_WIDTH, list, count);
	free(list);
	free(names);
	free(texts);
}

static void print_nodes(const struct page *page, const json_t *ranks)
{
	const struct cluster *cluster = page->verdict->cluster;
	size_t count = json_array_size(ranks);

	if (count == (size_t)cluster->size) {
		fputs("every node", page->out);
	} else if (count > TITLES_MAX) {
		print_hosts(page, ranks);
	} else {
		for (size_t i = 0; i < count; i++) {
			int rank = (int)json_integer_value(json_array_get(ranks, i));

			fprintf(page->out, "%s%s", i ? ", " : "",
				rank_title(rank, cluster->members[rank].host).s);
		}
	}
}

static void print_finding(const struct page *page, const json_t *finding, bool is_example)
{
	const char *rail = string_of(finding, "rail");
	bool has_several = json_array_size(json_object_get(finding, "ends")) > 1;

	fprintf(page->out, "  %-11s ", string_of(finding, "kind"));
	print_nodes(page, json_object_get(finding, "nodes"));
	fprintf(page->out, "%s%s%s: %s\n", rail ? ", " : "", rail ?: "",
		is_example && has_several ? ", for example" : "", string_of(finding, "message"));
}

/* Those of its first end that show a cause. Returns whether there were any. */
static bool print_counters(const struct page *page, const json_t *finding)
{
	const json_t *end;
	size_t i;

	json_array_foreach (json_object_get(finding, "ends"), i, end) {
		const json_t *counters = json_object_get(end, "nic_counters");
		const char *cause = string_of(counters, "suggests");

		if (cause &&
		    (page->full || (strcmp(cause, "none") != 0 && strcmp(cause, "unknown") != 0))) {
			fprintf(page->out, "  %-11s %s\n", "", string_of(counters, "summary"));
			return true;
		}
	}
	return false;
}

static json_t *groups_of(const struct page *page, enum severity severity, bool loosely)
{
	struct findings part = page->verdict->findings;

	while (part.count && part.list->severity > severity) {
		part.list++;
		part.count--;
	}
	while (part.count && part.list[part.count - 1].severity < severity)
		part.count--;
	return findings_grouped(&part, loosely);
}

/* Returns how many of `lines` are left. */
static size_t print_findings(const struct page *page, enum severity severity, size_t lines)
{
	static const char *const headings[] = {
		[SEVERITY_HARMLESS] = "Harmless",
		[SEVERITY_DEGRADED] = "Degraded: a job would lose speed or protection",
		[SEVERITY_FATAL] = "Fatal: a job would not survive",
	};
	json_t *groups = groups_of(page, severity, false);
	bool loosely = !page->full && json_array_size(groups) > lines;
	size_t shown = 0, extra = 0;

	if (loosely) {
		json_decref(groups);
		groups = groups_of(page, severity, true);
	}
	if (json_array_size(groups))
		fprintf(page->out, "\n%s\n", headings[severity]);
	for (; shown < json_array_size(groups) && (page->full || shown < lines); shown++) {
		print_finding(page, json_array_get(groups, shown), loosely);
		if (page->full || json_array_size(groups) + extra < lines)
			extra += print_counters(page, json_array_get(groups, shown));
	}
	if (shown < json_array_size(groups))
		fprintf(page->out, "  and %zu more, which --full lists\n",
			json_array_size(groups) - shown);
	json_decref(groups);
	return shown + extra < lines ? lines - shown - extra : 0;
}

/* An object with the ranks that each reason applies to. */
static json_t *ranks_by_reason(const struct verdict *verdict)
{
	json_t *reasons = json_object();

	for (int rank = 0; rank < verdict->cluster->size; rank++) {
		const char *reason = verdict->exclusions[rank].reason;

		if (*reason && !json_object_get(reasons, reason))
			json_object_set_new(reasons, reason, json_array());
		if (*reason)
			json_array_append_new(json_object_get(reasons, reason), json_integer(rank));
	}
	return reasons;
}

static void print_exclusions(const struct page *page)
{
	const struct verdict *verdict = page->verdict;
	json_t *reasons = ranks_by_reason(verdict), *ranks;
	const char *reason;
	size_t shown = 0;

	if (json_object_size(reasons))
		fprintf(page->out, "\nNodes to exclude: %s\n",
			*verdict->excluded_hosts ? verdict->excluded_hosts
						 : "their names are not known; give --hosts");
	else if (verdict->fails)
		fputs("\nNo node to exclude: all share the fault, or the evidence fits either "
		      "end.\n",
		      page->out);
	json_object_foreach (reasons, reason, ranks) {
		if (!page->full && shown++ == REASON_LINES) {
			fputs("  and for more reasons, which --full lists\n", page->out);
			break;
		}
		fputs("  ", page->out);
		print_hosts(page, ranks);
		fprintf(page->out, "  %s\n", reason);
	}
	json_decref(reasons);
}

static void print_attendance(FILE *out, const struct cluster *cluster)
{
	fprintf(out, "%d of %d nodes took part", cluster->ring_size, cluster->size);
	if (cluster->ring_size < 2)
		fputs(", so nothing could be probed\n", out);
	else if (all_pairs(cluster))
		fputs(", in all pairs\n", out);
	else
		fprintf(out, ", each with %d neighbours\n", cluster->hop_count);
}

void report_as_text(FILE *out, const struct verdict *verdict, bool full)
{
	const struct page page = {out, verdict, full};

	print_attendance(out, verdict->cluster);
	if (verdict->cluster->ring_size >= 2)
		print_tables(out, verdict->cluster, full);
	print_findings(&page, SEVERITY_HARMLESS, HARMLESS_LINES);
	if (verdict->severity == SEVERITY_HARMLESS)
		fputs("\nNo problem was found.\n", out);

	size_t lines_left = print_findings(&page, SEVERITY_FATAL, PROBLEM_LINES - 2);

	print_findings(&page, SEVERITY_DEGRADED, lines_left + 2);
	print_exclusions(&page);
	if (verdict->advice.leaves_out_any)
		fprintf(out,
			"\nThis leaves out what a job does not need. In nccl.conf, write it "
			"without `export`.\nexport RAILSCOPE_RAILS='%s'\n",
			verdict->advice.rails);
}
