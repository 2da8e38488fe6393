/* `railscope check`: a preflight of a cluster's rails, through the real plugin. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/check/coordinator.h"
#include "tools/check/node.h"
#include "tools/check/report.h"
#include "tools/check/standards.h"
#include "tools/commands.h"
#include "tools/install.h"
#include "tools/run/allocate.h"
#include "tools/run/channel.h"
#include "tools/run/child.h"

static const char about[] =
	"Usage: railscope check [OPTION]...\n"
	"Probes and measures every rail between nodes, through the plugin, and tries the standbys\n"
	"and GPU memory. Start it once on each node, with srun, mpirun or torchrun, or by hand.\n"
	"Rank 0 prints what it found and the nodes to exclude; every rank exits with 1 if a "
	"problem\n"
	"was found.\n";

static struct launch launch = LAUNCH_DEFAULTS;
static struct plan plan = {
	.neighbours = 8,
	.probe_time = 4 * NS_PER_S,
	.timeout = 60 * NS_PER_S,
};

static struct {
	const char *plugin;
	int slow_percent;
	struct standards standards;
	enum severity fail_on;
	bool per_node;
	bool full;
	bool json;
} options = {.slow_percent = SLOW_PERCENT_DEFAULT, .fail_on = SEVERITY_DEGRADED};

static const char *option_severity(const struct option_row *row, const char *text)
{
	for (enum severity severity = SEVERITY_DEGRADED; severity < SEVERITY_COUNT; severity++) {
		if (!strcasecmp(text, severity_name(severity))) {
			*(enum severity *)row->value = severity;
			return NULL;
		}
	}
	return "degraded or fatal";
}

/* clang-format off */
static const struct option_row rows[] = {
	LAUNCH_OPTION_ROWS(launch),
	{"timeout", "TIME", option_duration, &plan.timeout,
	 .help = "after which a node that does not answer is lost (60s)"},
	{"neighbours", "N", option_integer, &plan.neighbours,
	 "of each node, at most; all pairs if that is enough (8)", 2, NEIGHBOURS_MAX, 0},
	{"probe-time", "TIME", option_duration, &plan.probe_time,
	 .help = "for a rail to answer, after the last one that did (4s)"},
	{"time", "TIME", option_duration, &plan.measure_time,
	 .help = "to measure one rail toward one neighbour (200ms, or\n"
		 "less to measure all in 16s)"},
	{"probe-only", NULL, option_flag, &plan.probes_only, .help = "measure nothing"},
	{"slow", "PERCENT", option_integer, &options.slow_percent,
	 "of the usual rate, under which a rail is slow (70)", 0, 100, 0},
	{"expect-rails", "RAILS", option_rails, &options.standards,
	 .help = "that must work on each node: a number, or names such\n"
		 "as mlx5_[0-7]"},
	{"min-rate", "RATE", option_rate, &options.standards.least_rate,
	 .help = "that each rail must reach, such as 350Gbit/s"},
	{"no-gpu", NULL, option_flag, &plan.skips_gpus, .help = "do not try GPU memory"},
	{"fail-on", "SEVERITY", option_severity, &options.fail_on,
	 .help = "the least that fails the check and excludes a node:\n"
		 "degraded, or fatal for what stops a job (degraded)"},
	{"per-node", NULL, option_flag, &options.per_node,
	 .help = "for a prolog: only a node to exclude exits with 1, and\n"
		 "prints its reason. On a problem the rest exit with 3.\n"
		 "The report goes to stderr"},
	{"plugin", "PATH", option_text, &options.plugin,
	 .help = "another build of Railscope's plugin"},
	{"full", NULL, option_flag, &options.full,
	 .help = "print every table and finding, however many"},
	{"json", NULL, option_flag, &options.json, .help = "report as JSON"},
	{0},
};
/* clang-format on */

/* The plugin runs in a process of its own, so that a provider's crash or hang gets reported. */
static void start_node(struct child *node, const struct scratch *scratch, int channel,
		       struct outcome *outcome)
{
	/* A node gives up on its peer, and says so, before the coordinator gives up on the node. */
	struct node_setup setup = {options.plugin, scratch,	     launch.rank,
				   channel,	   plan.timeout / 3, outcome};

	child_start(node, rank_title(launch.rank, launch.host).s, node_run, &setup);
	close(channel);
}

static int conclude(const struct outcome *outcome)
{
	if (*outcome->reason)
		puts(TEXT_FIELD(outcome->reason).s);
	return outcome->status;
}

static void report(const struct verdict *verdict)
{
	FILE *out = options.per_node ? stderr : stdout;

	if (options.json)
		report_as_json(out, verdict);
	else
		report_as_text(out, verdict, options.full);
	/* A launcher ends every rank when one fails, so the report must be out before any does. */
	fflush(out);
}

/* Returns rank 0's own outcome. */
static struct outcome judge_and_dismiss(struct cluster *cluster)
{
	struct verdict verdict = verdict_reach(cluster, options.fail_on, &launch.hosts);
	struct outcome outcome = {.status = EXIT_CANNOT_RUN};
	bool is_complete = !interrupted();

	if (is_complete)
		report(&verdict);
	for (int rank = cluster->size - 1; rank >= 0; rank--) {
		if (is_complete)
			outcome = verdict_outcome(&verdict, rank, options.per_node);
		member_dismiss(&cluster->members[rank], outcome);
	}
	verdict_free(&verdict);
	return outcome;
}

static int coordinate(struct arrival *arrivals, const struct scratch *scratch)
{
	struct cluster cluster = {.standards = options.standards};
	struct outcome outcome;
	struct child node;
	int ends[2];

	if (!gather_all(&launch, CHECK_PROTOCOL, arrivals) || !channel_pair(ends))
		return EXIT_CANNOT_RUN;
	start_node(&node, scratch, ends[1], &outcome);
	arrivals[0].channel = ends[0];
	cluster_init(&cluster, arrivals, launch.size);
	cluster_examine(&cluster, &plan);
	outcome = judge_and_dismiss(&cluster);
	if (cluster.members[0].presence == NODE_LOST && !child_has_ended(&node))
		child_stop(&node, SIGKILL);
	children_wait(&node, 1);
	cluster_free(&cluster);
	return conclude(&outcome);
}

static int take_part(const struct scratch *scratch)
{
	int channel = gather_join(&launch, CHECK_PROTOCOL);
	struct child node;

	if (channel < 0)
		return EXIT_CANNOT_RUN;

	struct outcome *shared = shared_alloc(sizeof(*shared));

	/* Rank 0 may wait for a late node, and then for a slow one, before it speaks. */
	tcp_set_timeout(channel,
			launch.wait + 2 * plan.timeout + plan.probe_time + plan.measure_time);
	start_node(&node, scratch, channel, shared);

	int status = children_wait(&node, 1);
	struct outcome outcome = status == EXIT_FINE ? *shared : (struct outcome){.status = status};

	shared_free(shared, sizeof(*shared));
	if (status == EXIT_PROBLEM && options.per_node)
		strcpy(outcome.reason, REASON_PREFIX "the plugin crashed");
	return conclude(&outcome);
}

static int run_check(void)
{
	struct scratch scratch;
	int status;

	if (!scratch_create(&scratch))
		return EXIT_CANNOT_RUN;
	if (launch.rank == 0) {
		struct arrival *arrivals = must_allocate((size_t)launch.size, sizeof(*arrivals));

		status = coordinate(arrivals, &scratch);
		free(arrivals);
	} else {
		status = take_part(&scratch);
	}
	scratch_remove(&scratch);
	return status;
}

int check_main(int argc, char **argv)
{
	int status;

	if (!options_read(argc, argv, about, rows, &status))
		return status;
	catch_interruptions();
	options.standards.slow_fraction = options.slow_percent / 100.0;
	if (plan.probes_only && options.standards.least_rate > 0)
		status = usage_error("--min-rate needs measurements; leave out --probe-only");
	else if (launch_resolve(&launch) && install_default_plugin(&options.plugin))
		status = run_check();
	else
		status = EXIT_CANNOT_RUN;
	launch_release(&launch);
	hostlist_free(&options.standards.rail_names);
	return status;
}
