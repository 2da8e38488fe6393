#include "tools/check/tables.h"

#include <math.h>
#include <stdlib.h>

#include "tools/check/assessment.h"
#include "tools/report.h"
#include "tools/run/allocate.h"

enum { CELL_WIDTH = 10, RAIL_COLUMNS = 4, RAIL_WIDTH = 21, NODE_ROWS_MAX = 12, RAIL_ROWS_MAX = 10 };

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

static void print_title(FILE *out, const struct member *member, int width)
{
	fprintf(out, "  %-*s", width, member ? rank_title(member->rank, member->host).s : "");
}

static struct text matrix_cell(const struct member *member, int hop)
{
	unsigned working = 0;
	unsigned probed = 0;
	double rate = 0;

	for_each_rail (rail, member) {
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
static void print_matrix(FILE *out, const struct cluster *cluster, int width)
{
	int size = cluster->ring_size;
	int columns = all_pairs(cluster) ? size : cluster->hop_count;

	fprintf(out, "\nRails that work, of those probed, and the sum of their Gbit/s\n");
	print_title(out, NULL, width);
	for (int column = 0; column < columns; column++)
		fprintf(out, " %*s", CELL_WIDTH, column_heading(cluster, column).s);
	fputc('\n', out);
	for (int place = 0; place < size; place++) {
		print_title(out, cluster->ring[place], width);
		for (int column = 0; column < columns; column++) {
			int hop = all_pairs(cluster) ? (column + size - place) % size - 1 : column;

			fprintf(out, " %*s", CELL_WIDTH,
				hop < 0 ? "-" : matrix_cell(cluster->ring[place], hop).s);
		}
		fputc('\n', out);
	}
}

static struct text rail_cell(const struct cluster *cluster, const struct member *member,
			     const char *name)
{
	int rail = rail_named(&member->profile, name);

	if (rail < 0)
		return text_format("-");

	struct rail_summary summary = summarise_rail(cluster, member, rail);

	if (link_is_down(member, rail))
		return text_format("link_down");
	if (!summary.working)
		return text_format("%s",
				   summary.failing ? route_failure_name(summary.failure) : "?");
	if (isnan(summary.bytes_per_second))
		return text_format("ok");
	return text_bit_rate(summary.bytes_per_second);
}

/* Prints up to RAIL_COLUMNS of the names, from `first` on. A NULL member prints the heading. */
static void *print_rail_row(FILE *out, const struct cluster *cluster, const struct member *member,
			    json_t *names, void *first)
{
	for (int column = 0; first && column < RAIL_COLUMNS; column++) {
		const char *name = json_object_iter_key(first);

		fprintf(out, " %*s", RAIL_WIDTH,
			member ? rail_cell(cluster, member, name).s : name);
		first = json_object_iter_next(names, first);
	}
	fputc('\n', out);
	return first;
}

static void print_rails(FILE *out, const struct cluster *cluster, json_t *names, int width)
{
	fprintf(out, "\nWhat each rail sends by itself, as the median over the neighbours\n");
	for (void *first = json_object_iter(names), *next; first; first = next) {
		print_title(out, NULL, width);
		next = print_rail_row(out, cluster, NULL, names, first);
		for (int place = 0; place < cluster->ring_size; place++) {
			print_title(out, cluster->ring[place], width);
			print_rail_row(out, cluster, cluster->ring[place], names, first);
		}
	}
}

static struct text rate_cell(double bytes_per_second)
{
	return isnan(bytes_per_second) ? text_format("-") : text_bit_rate(bytes_per_second);
}

/* Over the rails that `names` has, or if that is NULL, those that are called `label`. */
static void print_spread(FILE *out, const struct cluster *cluster, const char *label,
			 const json_t *names)
{
	double *rates = must_allocate((size_t)cluster->ring_size * NODE_RAILS_MAX, sizeof(*rates));
	size_t measured = 0;
	int working = 0, present = 0;

	for_each_member (member, cluster) {
		for_each_rail (rail, member) {
			if (names ? !json_object_get(names, rail_name(member, rail))
				  : strcmp(label, rail_name(member, rail)) != 0)
				continue;
			present++;
			working += rail_is_live(member, rail);
			if (member->facts[rail].summary.bytes_per_second > 0)
				rates[measured++] = member->facts[rail].summary.bytes_per_second;
		}
	}
	fprintf(out, "  %-16s %12s", label, text_format("%d/%d", working, present).s);
	for (int half = 0; half <= 2; half++)
		fprintf(out, " %13s", rate_cell(quantile(rates, measured, half / 2.0)).s);
	fputc('\n', out);
	free(rates);
}

/* It uses up `names`. */
static void print_spreads(FILE *out, const struct cluster *cluster, json_t *names)
{
	fprintf(out, "\n  %-16s %12s %13s %13s %13s\n", "Rail", "works on", "slowest", "median",
		"fastest");
	for (int row = 1; json_object_size(names); row++) {
		struct text name = text_format("%s", json_object_iter_key(json_object_iter(names)));

		if (row == RAIL_ROWS_MAX && json_object_size(names) > 1) {
			print_spread(out, cluster,
				     text_format("%zu more", json_object_size(names)).s, names);
			break;
		}
		print_spread(out, cluster, name.s, NULL);
		json_object_del(names, name.s);
	}
}

static void print_reserves(FILE *out, const struct cluster *cluster)
{
	int standbys = 0, working = 0, trials = 0, passed = 0;

	for_each_member (member, cluster) {
		for_each_rail (rail, member) {
			trials += member->gpu_trials.rails[rail].result != GPU_UNTRIED;
			passed += member->gpu_trials.rails[rail].result == GPU_PASSED;
		}
		for_each_standby (standby, member) {
			standbys++;
			working += summarise_standby(cluster, member, standby).working > 0;
			trials += member->gpu_trials.standbys[standby].result != GPU_UNTRIED;
			passed += member->gpu_trials.standbys[standby].result == GPU_PASSED;
		}
	}
	if (standbys || trials)
		fputc('\n', out);
	if (standbys)
		fprintf(out, "Standbys: %d of %d reach a node.%s", working, standbys,
			trials ? " " : "\n");
	if (trials)
		fprintf(out, "GPU memory: %d of %d trials passed.\n", passed, trials);
}

void print_tables(FILE *out, const struct cluster *cluster, bool full)
{
	json_t *names = cluster_rail_names(cluster);
	int rail_tables = ((int)json_object_size(names) + RAIL_COLUMNS - 1) / RAIL_COLUMNS;

	if (full || cluster->ring_size * (1 + rail_tables) <= NODE_ROWS_MAX) {
		print_matrix(out, cluster, title_width(cluster));
		print_rails(out, cluster, names, title_width(cluster));
	} else {
		print_spreads(out, cluster, names);
	}
	print_reserves(out, cluster);
	json_decref(names);
}
