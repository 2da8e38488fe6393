#include "tools/bench/scale.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "tools/bench/sweep.h"
#include "tools/commands.h"
#include "tools/install.h"
#include "tools/options.h"
#include "tools/report.h"
#include "tools/run/child.h"
#include "tools/run/scratch.h"

static const char about[] =
	"Usage: railscope bench scale [OPTION]...\n"
	"Measures on loopback what many connections and peers cost: a test that finds nothing, a\n"
	"further connection, an idle process, and NCCL's pattern of many busy connections.\n";

enum { FURTHER_CONNECTIONS = 100 };

enum figure { TEST_ALONE, TEST_CROWDED, TEST_RATIO, FURTHER, PATTERN, IDLE, FIGURE_COUNT };

static struct {
	const char *plugin;
	const char *rails;
	const char *only;
	int connections;
	int busy;
	int peers;
	int runs;
	int64_t time;
	bool json;
} options = {.rails = "lo,lo,lo,lo",
	     .connections = 4000,
	     .busy = 16,
	     .peers = 64,
	     .runs = 3,
	     .time = 2 * NS_PER_S};

static const char *read_only(const struct option_row *row, const char *text)
{
	(void)row;
	options.only = text;
	return strchr(text, ' ') ||
			       !strstr(" test connect pattern idle ", text_format(" %s ", text).s)
		       ? "test, connect, pattern or idle"
		       : NULL;
}

/* clang-format off */
static const struct option_row rows[] = {
	{"only", "WHAT", read_only, .help = "test, connect, pattern or idle"},
	{"rails", "LIST", option_text, &options.rails, .help = "for test and idle (lo,lo,lo,lo)"},
	{"connections", "N", option_integer, &options.connections,
	 "idle ones, beside the test (4000)", 1, 100000, 0},
	{"busy", "N", option_integer, &options.busy, "connections in the pattern (16)", 1, 256, 0},
	{"peers", "N", option_integer, &options.peers, "of the idle process (64)", 1, 256, 0},
	{"time", "TIME", option_duration, &options.time, .help = "for which it idles, once (2s)"},
	{"runs", "N", option_integer, &options.runs, "of the others (3)", 1, RUNS_MAX, 0},
	{"plugin", "PATH", option_text, &options.plugin,
	 .help = "any NCCL network plugin (Railscope)"},
	{"json", NULL, option_flag, &options.json, .help = "report as JSON"},
	{0},
};
/* clang-format on */

struct series {
	struct crowd_figures *latest; /* shared */
	int status;
	double values[FIGURE_COUNT][RUNS_MAX];
	size_t counts[FIGURE_COUNT];
};

static bool try(struct series *series, const char *name, enum crowd_work work, const char *rails,
		int peers, int connections)
{
	struct crowd crowd = {options.plugin, rails, peers, connections, options.time};

	if (series->status != EXIT_FINE || (options.only && strcmp(options.only, name) != 0))
		return false;
	series->status = crowd_run(&crowd, work, series->latest);
	return series->status == EXIT_FINE;
}

static double note(struct series *series, enum figure figure, double value)
{
	return series->values[figure][series->counts[figure]++] = value;
}

static void measure_all(struct series *series)
{
	const struct crowd_figures *latest = series->latest;

	for (int run = 0; run < options.runs; run++) {
		double alone = try(series, "test", WORK_EMPTY_TEST, "lo", 1, 1)
				       ? note(series, TEST_ALONE, latest->empty_test_ns)
				       : NAN;

		if (try(series, "test", WORK_EMPTY_TEST, options.rails, 1, options.connections))
			note(series, TEST_RATIO,
			     note(series, TEST_CROWDED, latest->empty_test_ns) / alone);
		if (try(series, "connect", WORK_CONNECT, "lo", 1, FURTHER_CONNECTIONS + 1))
			note(series, FURTHER, latest->further_connection_ns / 1e3);
		if (try(series, "pattern", WORK_PATTERN, "lo", 1, options.busy))
			note(series, PATTERN,
			     latest->pattern_messages_per_second * PATTERN_BYTES / 1e9);
	}
	if (try(series, "idle", WORK_IDLE, options.rails, options.peers, 1))
		note(series, IDLE, 100 * latest->idle_cpu_share);
}

static void report(struct series *series)
{
	const struct {
		const char *key;
		struct text title;
	} figures[FIGURE_COUNT] = {
		{"empty_test_ns", {"a test that finds nothing: one rail, one connection (ns)"}},
		{"crowded_empty_test_ns", text_format("  the same: %.40s, %d connections (ns)",
						      options.rails, options.connections)},
		{"empty_test_ratio", {"  the ratio"}},
		{"further_connection_us", {"a further connection to a known peer (us)"}},
		{"pattern_gigabytes_per_second",
		 text_format("%d busy connections, grouped receives (GB/s)", options.busy)},
		{"idle_cpu_percent",
		 text_format("an idle process with %d peers (%% of a core)", options.peers)},
	};
	json_t *json = json_object();

	if (!options.json)
		printf("# %-58s %9s %9s %9s\n", "", "median", "min", "max");
	for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
		double *values = series->values[figure];
		size_t count = series->counts[figure];
		double median = quantile(values, count, 0.5);

		if (count && !options.json)
			printf("  %-58s %9.2f %9.2f %9.2f\n", figures[figure].title.s, median,
			       values[0], values[count - 1]);
		if (count)
			json_object_set_new(json, figures[figure].key,
					    json_pack("{sf sf sf}", "median", median, "min",
						      values[0], "max", values[count - 1]));
	}
	if (options.json)
		report_json(json);
	else
		json_decref(json);
}

int scale_main(int argc, char **argv)
{
	static struct series series;
	struct scratch scratch;

	if (!options_read(argc, argv, about, rows, &series.status))
		return series.status;
	catch_interruptions();
	if (!install_default_plugin(&options.plugin) || !scratch_create(&scratch))
		return EXIT_CANNOT_RUN;
	allow_many_descriptors();
	series.latest = shared_alloc(sizeof(*series.latest));
	measure_all(&series);
	if (series.status == EXIT_FINE)
		report(&series);
	shared_free(series.latest, sizeof(*series.latest));
	scratch_remove(&scratch);
	return series.status;
}
