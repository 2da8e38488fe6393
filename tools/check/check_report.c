#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/options.h"
#include "tools/check/cluster.h"
#include "tools/report.h"

enum { CELL_WIDTH = 10, RAIL_COLUMNS = 4, RAIL_WIDTH = 21, NODES_NAMED_MAX = 8 };

static bool all_pairs(const struct cluster *cluster)
{
	return cluster->hop_count == cluster->ring_size - 1;
}

static int title_width(const struct cluster *cluster)
{
	size_t width = 0;

	for (int place = 0; place < cluster->ring_size; place++) {
		size_t length = strlen(
			rank_title(cluster->ring[place]->rank, cluster->ring[place]->host).s);

		width = length > width ? length : width;
	}
	return (int)width;
}

static void print_title(const struct member *member, int width)
{
	printf("  %-*s", width, member ? rank_title(member->rank, member->host).s : "");
}

static struct text matrix_cell(const struct member *member, int hop)
{
	unsigned working = 0;
	unsigned probed = 0;
	double rate = 0;

	for (unsigned rail = 0; rail < member->profile.rail_count; rail++) {
		const struct route *route = route_at(member, hop, rail);

		probed += route->result != PROBE_NONE;
		working += route_works(route);
		rate += fmax(route->bytes_per_second, 0) * 8 / 1e9;
	}
	if (!probed)
		return text_format("?");
	if (rate == 0)
		return text_format("%u/%u", working, probed);
	return text_format("%u/%u %.*f", working, probed, rate < 10 ? 2 : rate < 100 ? 1 : 0, rate);
}

static struct text column_heading(const struct cluster *cluster, int column)
{
	if (all_pairs(cluster))
		return text_format("to %d", cluster->ring[column]->rank);

	int hop = cluster->hops[column];

	return text_format("to %+d", 2 * hop > cluster->ring_size ? hop - cluster->ring_size : hop);
}

/* Its columns are ranks if all pairs were tried, and otherwise distances along the rows. */
static void print_matrix(const struct cluster *cluster, int width)
{
	int size = cluster->ring_size;
	int columns = all_pairs(cluster) ? size : cluster->hop_count;

	printf("\nRails that work, of those probed, and the sum of their Gbit/s\n");
	print_title(NULL, width);
	for (int column = 0; column < columns; column++)
		printf(" %*s", CELL_WIDTH, column_heading(cluster, column).s);
	putchar('\n');
	for (int place = 0; place < size; place++) {
		print_title(cluster->ring[place], width);
		for (int column = 0; column < columns; column++) {
			int hop = all_pairs(cluster) ? (column + size - place) % size - 1 : column;

			printf(" %*s", CELL_WIDTH,
			       hop < 0 ? "-" : matrix_cell(cluster->ring[place], hop).s);
		}
		putchar('\n');
	}
}

static struct text rail_cell(const struct cluster *cluster, const struct member *member,
			     const char *name)
{
	int rail = rail_named(member, name);

	if (rail < 0)
		return text_format("-");

	struct rail_summary summary = summarise_rail(cluster, member, (unsigned)rail);

	if (!summary.working)
		return text_format("%s",
				   summary.failing ? route_failure_name(summary.failure) : "?");
	if (isnan(summary.bytes_per_second))
		return text_format("ok");
	return text_bit_rate(summary.bytes_per_second);
}

/* Prints up to RAIL_COLUMNS of the names, from `first` on. A NULL member prints the heading. */
static void *print_rail_row(const struct cluster *cluster, const struct member *member,
			    json_t *names, void *first)
{
	for (int column = 0; first && column < RAIL_COLUMNS; column++) {
		const char *name = json_object_iter_key(first);

		printf(" %*s", RAIL_WIDTH, member ? rail_cell(cluster, member, name).s : name);
		first = json_object_iter_next(names, first);
	}
	putchar('\n');
	return first;
}

static void print_rails(const struct cluster *cluster, int width)
{
	json_t *names = cluster_rail_names(cluster);

	printf("\nWhat each rail sends by itself, as the median over the neighbours\n");
	for (void *first = json_object_iter(names), *next; first; first = next) {
		print_title(NULL, width);
		next = print_rail_row(cluster, NULL, names, first);
		for (int place = 0; place < cluster->ring_size; place++) {
			print_title(cluster->ring[place], width);
			print_rail_row(cluster, cluster->ring[place], names, first);
		}
	}
	json_decref(names);
}

static void print_finding(const struct cluster *cluster, const json_t *finding)
{
	const json_t *nodes = json_object_get(finding, "nodes");
	const char *rail = json_string_value(json_object_get(finding, "rail"));
	size_t count = json_array_size(nodes);

	printf("  %-11s ", json_string_value(json_object_get(finding, "kind")));
	if (count == (size_t)cluster->size)
		printf("every node");
	for (size_t i = 0; i < count && count < (size_t)cluster->size; i++) {
		const struct member *member =
			&cluster->members[json_integer_value(json_array_get(nodes, i))];

		if (i == NODES_NAMED_MAX && member->presence != NODE_MISSING) {
			printf(" and %zu more (--json lists them)", count - i);
			break;
		}
		printf("%s%s", i ? ", " : "", rank_title(member->rank, member->host).s);
	}
	printf("%s%s: %s\n", rail ? ", " : "", rail ? rail : "",
	       json_string_value(json_object_get(finding, "message")));
}

static size_t count_findings(const json_t *findings, bool problems)
{
	const json_t *finding;
	size_t count = 0;
	size_t index;

	json_array_foreach (findings, index, finding)
		count += json_is_true(json_object_get(finding, "problem")) == problems;
	return count;
}

static void print_findings(const struct cluster *cluster, const json_t *findings, bool problems)
{
	const json_t *finding;
	size_t index;

	if (count_findings(findings, problems))
		printf("\n%s\n", problems ? "Odd nodes out" : "Harmless");
	else if (problems)
		printf("\nNo problem was found.\n");
	json_array_foreach (findings, index, finding)
		if (json_is_true(json_object_get(finding, "problem")) == problems)
			print_finding(cluster, finding);
}

static void print_report(const struct cluster *cluster, const json_t *findings, const char *rails)
{
	printf("%d of %d nodes took part", cluster->ring_size, cluster->size);
	if (cluster->ring_size < 2) {
		printf(", so nothing could be probed\n");
		print_findings(cluster, findings, true);
		return;
	}
	if (all_pairs(cluster))
		printf(", in all pairs\n");
	else
		printf(", each with %d neighbours\n", cluster->hop_count);
	print_matrix(cluster, title_width(cluster));
	print_rails(cluster, title_width(cluster));
	print_findings(cluster, findings, false);
	print_findings(cluster, findings, true);
	if (rails)
		printf("\nThese rails work between all nodes that reach any other:\n"
		       "export RAILSCOPE_RAILS='%s'\n",
		       rails);
	else
		printf("\nNo interface name works on every node, so there is no RAILSCOPE_RAILS to "
		       "suggest.\n");
}

static json_t *node_json(const struct member *member)
{
	const struct profile *profile = &member->profile;
	json_t *rails = json_array();
	json_t *node = json_pack("{si ss? ss}", "rank", member->rank, "host",
				 *member->host ? member->host : NULL, "state",
				 presence_name(member->presence));

	for (const struct rail_profile *rail = profile->rails;
	     rail < profile->rails + profile->rail_count; rail++)
		json_array_append_new(rails,
				      json_pack("{ss sI sI so}", "name", rail->name, "device",
						(json_int_t)rail->device, "link_mbps",
						(json_int_t)rail->link_mbps, "mtu",
						rail->mtu ? json_integer(rail->mtu) : json_null()));
	if (*profile->version)
		json_object_update_new(node, json_pack("{ss ss ss}", "version", profile->version,
						       "libfabric",
						       text_libfabric(profile->libfabric_version).s,
						       "provider", profile->provider));
	json_object_set_new(node, "rails", rails);
	return node;
}

static void add_paths(json_t *paths, const struct cluster *cluster, int place, int hop)
{
	const struct member *member = cluster->ring[place];
	const struct member *peer = neighbour(cluster, place, hop);

	for (unsigned rail = 0; rail < member->profile.rail_count; rail++) {
		const struct route *route = route_at(member, hop, rail);

		json_array_append_new(
			paths,
			json_pack("{si si ss ss? ss so so}", "from", member->rank, "to", peer->rank,
				  "rail", member->profile.rails[rail].name, "peer_rail",
				  route->peer_rail < 0 ? NULL
						       : peer->profile.rails[route->peer_rail].name,
				  "result", probe_result_name(route->result), "rtt_seconds",
				  report_number(route->rtt_ns ? route->rtt_ns / 1e9 : NAN),
				  "bytes_per_second", report_number(route->bytes_per_second)));
	}
}

static json_t *cluster_json(const struct cluster *cluster, json_t *findings, json_t *rails)
{
	json_t *nodes = json_array();
	json_t *paths = json_array();

	for (int rank = 0; rank < cluster->size; rank++)
		json_array_append_new(nodes, node_json(&cluster->members[rank]));
	for (int place = 0; place < cluster->ring_size; place++)
		for (int hop = 0; hop < cluster->hop_count; hop++)
			add_paths(paths, cluster, place, hop);
	return json_pack("{sb sO sO sb so so}", "ok", !count_findings(findings, true), "findings",
			 findings, "rails", rails, "all_pairs", all_pairs(cluster), "nodes", nodes,
			 "paths", paths);
}

int cluster_report(const struct cluster *cluster, bool as_json)
{
	json_t *findings = cluster_findings(cluster);
	json_t *rails = cluster_common_rails(cluster);
	size_t problems = count_findings(findings, true);

	if (as_json)
		report_json(cluster_json(cluster, findings, rails));
	else
		print_report(cluster, findings, json_string_value(rails));
	json_decref(findings);
	json_decref(rails);
	return problems ? EXIT_PROBLEM : EXIT_FINE;
}
