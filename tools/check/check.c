/* `railscope check`: a preflight of a cluster's rails, through the real plugin. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/check/cluster.h"
#include "tools/check/node.h"
#include "tools/commands.h"
#include "tools/install.h"
#include "tools/run/allocate.h"
#include "tools/run/channel.h"
#include "tools/run/child.h"

static const char about[] =
	"Usage: railscope check [OPTION]...\n"
	"Probes and measures every rail between nodes, through the plugin. Start it once on each\n"
	"node, with srun, mpirun or torchrun, or by hand. Rank 0 prints a matrix, the odd nodes\n"
	"out, and a RAILSCOPE_RAILS line; every rank exits with 1 if a problem was found.\n";

static struct launch launch = LAUNCH_DEFAULTS;
static struct plan plan = {
	.neighbours = 8,
	.probe_time = 4 * NS_PER_S,
	.measure_time = 200 * NS_PER_MS,
	.timeout = 60 * NS_PER_S,
};

static struct {
	const char *plugin;
	int slow_percent;
	bool probes_only;
	bool json;
} options = {.slow_percent = 50};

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
	 .help = "to measure one rail toward one neighbour (200ms)"},
	{"probe-only", NULL, option_flag, &options.probes_only, .help = "measure nothing"},
	{"slow", "PERCENT", option_integer, &options.slow_percent,
	 "of the usual rate, under which a rail is slow (50)", 0, 100, 0},
	{"plugin", "PATH", option_text, &options.plugin,
	 .help = "another build of Railscope's plugin"},
	{"json", NULL, option_flag, &options.json, .help = "report as JSON"},
	{0},
};
/* clang-format on */

/* The plugin runs in a process of its own, so that a provider's crash or hang gets reported. */
static void start_node(struct child *node, const struct scratch *scratch, int channel)
{
	/* A node gives up on its peer, and says so, before the coordinator gives up on the node. */
	struct node_setup setup = {options.plugin, scratch, launch.rank, channel, plan.timeout / 3};

	child_start(node, rank_title(launch.rank, launch.host).s, node_run, &setup);
	close(channel);
}

static int coordinate(struct arrival *arrivals, const struct scratch *scratch)
{
	struct cluster cluster = {.slow_fraction = options.slow_percent / 100.0};
	struct child node;
	int ends[2];

	if (!gather_all(&launch, CHECK_PROTOCOL, arrivals) || !channel_pair(ends))
		return EXIT_CANNOT_RUN;
	start_node(&node, scratch, ends[1]);
	arrivals[0].channel = ends[0];
	cluster_init(&cluster, arrivals, launch.size);
	cluster_examine(&cluster, &plan);

	int status = interrupted() ? EXIT_CANNOT_RUN : cluster_report(&cluster, options.json);

	/* A launcher ends every rank when one fails, so the report must be out before any does. */
	fflush(stdout);
	if (cluster.members[0].presence == NODE_LOST && !child_has_ended(&node))
		child_stop(&node, SIGKILL);
	cluster_dismiss(&cluster, status);
	children_wait(&node, 1);
	cluster_free(&cluster);
	return status;
}

static int take_part(const struct scratch *scratch)
{
	int channel = gather_join(&launch, CHECK_PROTOCOL);
	struct child node;

	if (channel < 0)
		return EXIT_CANNOT_RUN;
	/* Rank 0 may wait for a late node, and then for a slow one, before it speaks. */
	tcp_set_timeout(channel,
			launch.wait + 2 * plan.timeout + plan.probe_time + plan.measure_time);
	start_node(&node, scratch, channel);
	return children_wait(&node, 1);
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
	if (options.probes_only)
		plan.measure_time = 0;
	status = launch_resolve(&launch) && install_default_plugin(&options.plugin)
			 ? run_check()
			 : EXIT_CANNOT_RUN;
	launch_release(&launch);
	return status;
}
