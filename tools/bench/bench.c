/* `railscope bench`: its options, and the order of the trials. */
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/options.h"
#include "nccl_abi.h"
#include "plugin/util/parse.h"
#include "tools/bench/failover.h"
#include "tools/bench/scale.h"
#include "tools/bench/sweep.h"
#include "tools/bench/turns.h"
#include "tools/commands.h"
#include "tools/install.h"
#include "tools/run/allocate.h"
#include "tools/run/channel.h"
#include "tools/run/child.h"
#include "tools/run/gather.h"
#include "tools/run/proxy.h"
#include "tools/run/scratch.h"

static const char about[] =
	"Usage: railscope bench [OPTION]...\n"
	"  or:  railscope bench failover|scale [OPTION]...\n"
	"Measures latency, message rate and bandwidth by size between two processes, through\n"
	"an NCCL network plugin, in the pattern that NCCL has with GPU memory. They run on this\n"
	"host, unless it is started on two, as 'railscope check' is. The other two forms have a\n"
	"--help of their own.\n";

static struct launch launch = LAUNCH_DEFAULTS;
static int other_host = -1; /* the channel to it */

static struct sweep sweep = {
	.subject_count = 1,
	.window = 8,
	.connections = 8,
	.group = 2,
	.time = 100 * NS_PER_MS,
	.timeout = 60 * NS_PER_S,
	.cpus = {-1, -1},
};

static struct {
	uint64_t min_bytes;
	uint64_t max_bytes;
	int factor;
	const char *plugin;
	const char *rails;
	bool cpus_chosen;
	bool json;
} options = {.min_bytes = 8, .max_bytes = 8 << 20, .factor = 2};

static const char *read_size(const struct option_row *row, const char *text)
{
	struct option_row item = *row;

	if (sweep.size_count == SIZES_MAX)
		return "at most 64 sizes";
	item.value = &sweep.sizes[sweep.size_count++];
	return option_bytes(&item, text);
}

static const char *read_sizes(const struct option_row *row, const char *text)
{
	return option_list(row, text, read_size);
}

static const char *read_only(const struct option_row *row, const char *text)
{
	(void)row;
	sweep.skips_stream = !strcmp(text, "latency");
	sweep.skips_latency = !strcmp(text, "bandwidth");
	return sweep.skips_stream || sweep.skips_latency ? NULL : "'latency' or 'bandwidth'";
}

static const char *read_cpus(const struct option_row *row, const char *text)
{
	size_t length = strcspn(text, ",");

	(void)row;
	options.cpus_chosen = true;
	sweep.cpus[0] = sweep.cpus[1] = -1;
	if (!strcmp(text, "any") ||
	    (text[length] &&
	     integer_parse(text_safe(text, length).s, 0, CPU_SETSIZE - 1, &sweep.cpus[0]) &&
	     integer_parse(text + length + 1, 0, CPU_SETSIZE - 1, &sweep.cpus[1])))
		return NULL;
	return "two CPU numbers such as 0,1, or 'any'";
}

static const char *read_versus(const struct option_row *row, const char *text)
{
	struct subject subject = {.label = text, .driver = &plugin_driver};

	(void)row;
	if (sweep.subject_count == SUBJECTS_MAX)
		return "at most 7 subjects";
	if (!strcmp(text, "bare"))
		subject.driver = &bare_driver;
	else if (!strcmp(text, "bare-threaded"))
		subject.driver = &bare_threaded_driver;
	else if (*text != '=' && text[strcspn(text, "=/")] == '=')
		subject.setting = text;
	else if (strchr(text, '/') || strstr(text, ".so"))
		subject.plugin = text;
	else
		return "'bare', 'bare-threaded', a plugin's path, or NAME=VALUE";
	sweep.subjects[sweep.subject_count++] = subject;
	return NULL;
}

/* clang-format off */
static const struct option_row rows[] = {
	{"min-bytes", "SIZE", option_bytes, &options.min_bytes, "the smallest message (8)",
	 1, SWEEP_BYTES_MAX, 'b'},
	{"max-bytes", "SIZE", option_bytes, &options.max_bytes, "the largest (8M)",
	 1, SWEEP_BYTES_MAX, 'e'},
	{"factor", "N", option_integer, &options.factor, "between one size and the next (2)",
	 2, 1024, 'f'},
	{"sizes", "LIST", read_sizes, NULL, "these sizes instead, as in 8,128K,1M",
	 1, SWEEP_BYTES_MAX, 0},
	{"only", "WHAT", read_only, .help = "'latency' or 'bandwidth'"},
	{"ring", NULL, option_flag, &sweep.as_in_ring,
	 .help = "in the ping-pong, poll between posting a receive and\n"
		 "sending, so that as in a ring nothing rides on the send"},
	{"window", "N", option_integer, &sweep.window, "steps in flight on each connection (8)",
	 1, NCCL_RECEIVES_IN_FLIGHT, 'w'},
	{"connections", "N", option_integer, &sweep.connections, "that a stream keeps busy (8)",
	 1, CONNECTIONS_MAX, 'c'},
	{"group", "N", option_integer, &sweep.group, "tagged buffers in each receive of a stream (2)",
	 1, PROXY_GROUP_MAX, 'g'},
	{"eager", NULL, option_flag, &sweep.eager,
	 .help = "let Railscope copy small messages, which it cannot\n"
		 "do with GPU memory"},
	{"gpu", NULL, option_flag, &sweep.on_gpu,
	 .help = "use GPU memory, and flush where NCCL would"},
	{"time", "TIME", option_duration, &sweep.time, .help = "for each figure (100ms)"},
	{"iterations", "N", option_integer, &sweep.iterations, "a fixed number of messages instead",
	 1, INT32_MAX, 'n'},
	{"runs", "N", option_integer, &sweep.runs, "report the median of N (1; 5 with --versus)",
	 1, RUNS_MAX, 0},
	{"plugin", "PATH", option_text, &options.plugin,
	 .help = "any NCCL network plugin (Railscope)"},
	{"versus", "SUBJECT", read_versus,
	 .help = "alternate with this, and report ratios: 'bare' for\n"
		 "libfabric alone, 'bare-threaded' for that beside an idle\n"
		 "thread, another plugin's path, or NAME=VALUE for the\n"
		 "same plugin with that set; may be repeated"},
	{"rails", "LIST", option_text, &options.rails,
	 .help = "sets RAILSCOPE_RAILS (on one host lo, unless that,\n"
		 "or a provider other than tcp or net, is set)"},
	{"device", "N", option_integer, &sweep.device, "the plugin's device (0)", 0, 1023, 0},
	{"abi", "N", option_integer, &sweep.abi, "the ABI version (the plugin's newest)",
	 NCCL_ABI_OLDEST, NCCL_ABI_NEWEST, 0},
	{"cpus", "A,B", read_cpus, .help = "pin the ranks there, or 'any' (the first two)"},
	{"timeout", "TIME", option_duration, &sweep.timeout,
	 .help = "give up when nothing moves for so long (60s)"},
	LAUNCH_OPTION_ROWS(launch),
	{"json", NULL, option_flag, &options.json, .help = "report as JSON"},
	{0},
};
/* clang-format on */

static void choose_cpus(void)
{
	cpu_set_t allowed;
	int found = 0;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) || CPU_COUNT(&allowed) < 2)
		return;
	for (int cpu = 0; found < 2; cpu++)
		if (CPU_ISSET((size_t)cpu, &allowed))
			sweep.cpus[found++] = cpu;
}

/* As for the plugin, an empty one is unset. */
static const char *setting(const char *variable)
{
	const char *value = getenv(variable);

	return value && *value ? value : NULL;
}

static bool is_unset_or_ip(const char *variable)
{
	const char *provider = setting(variable);

	return !provider || !strncmp(provider, "tcp", 3) || !strcmp(provider, "net");
}

/* Two ranks on one host meet over loopback whichever IP interface they name. */
static void choose_rails(void)
{
	if (options.rails)
		setenv("RAILSCOPE_RAILS", options.rails, 1);
	else if (other_host < 0 && !setting("RAILSCOPE_RAILS") &&
		 is_unset_or_ip("RAILSCOPE_PROVIDER") && is_unset_or_ip("FI_PROVIDER"))
		setenv("RAILSCOPE_RAILS", "lo", 1);
}

static bool complete_sweep(void)
{
	const char *plugin = options.plugin;

	if (!install_default_plugin(&plugin))
		return false;
	sweep.subjects[0].label = options.plugin ? options.plugin : "railscope";
	sweep.subjects[0].driver = &plugin_driver;
	for (unsigned i = 0; i < sweep.subject_count; i++)
		if (!sweep.subjects[i].plugin)
			sweep.subjects[i].plugin = plugin;
	if (!sweep.size_count)
		for (uint64_t size = options.min_bytes; size <= options.max_bytes;
		     size *= (uint64_t)options.factor)
			sweep.sizes[sweep.size_count++] = size;
	if (!sweep.runs)
		sweep.runs = sweep.subject_count > 1 ? 5 : 1;
	if (!options.cpus_chosen)
		choose_cpus();
	return true;
}

/* Both hosts must make the same trials, which the name of the protocol checks. */
static bool meet_other_host(void)
{
	struct text protocol =
		text_format("bench 2: %dx%u of %dx%dx%d", sweep.runs, sweep.subject_count,
			    sweep.connections, sweep.window, sweep.group);
	struct arrival arrivals[2];

	if (!launch_resolve(&launch))
		return false;
	if (launch.size != 2) {
		usage_error("this takes two processes, not %d; 'railscope check' takes more",
			    launch.size);
	} else if (launch.rank == 1) {
		other_host = gather_join(&launch, protocol.s);
	} else if (gather_all(&launch, protocol.s, arrivals)) {
		other_host = arrivals[1].channel;
		if (other_host < 0)
			warnx("%s never arrived", rank_title(1, arrivals[1].host).s);
	}
	return other_host >= 0;
}

/* There is one channel to the other host, so the trials come one after another. */
static int run_between_hosts(struct outcome *outcomes, unsigned first)
{
	int status = EXIT_FINE;

	for (unsigned i = 0; i < sweep.subject_count && status == EXIT_FINE; i++) {
		unsigned subject = (first + i) % sweep.subject_count;
		struct child rank;

		child_start(&rank, text_format("rank %d", launch.rank).s, trial_run,
			    &(struct trial){&sweep, &sweep.subjects[subject], launch.rank == 0,
					    other_host, -1, &outcomes[subject]});
		status = children_wait(&rank, 1);
	}
	return status;
}

/* Returns the command's end of the leader's channel for turns, or -1. */
static int start_trial(struct child pair[2], const struct subject *subject, struct outcome *outcome)
{
	int ends[2], turns[2];

	if (!channel_pair(ends))
		return -1;

	bool made = channel_pair(turns);

	for (int i = 0; i < 2 && made; i++)
		child_start(&pair[i], i ? "rank 1" : "rank 0", trial_run,
			    &(struct trial){&sweep, subject, i == 0, ends[i],
					    sweep.subject_count > 1 ? turns[1] : -1, outcome});
	close(ends[0]);
	close(ends[1]);
	if (made)
		close(turns[1]);
	return made ? turns[0] : -1;
}

static int run_on_this_host(struct outcome *outcomes, unsigned first)
{
	struct child ranks[2 * SUBJECTS_MAX] = {0};
	int turns[SUBJECTS_MAX];
	size_t started = 0;

	for (; started < sweep.subject_count; started++) {
		size_t subject = (first + started) % sweep.subject_count;

		turns[started] = start_trial(&ranks[2 * started], &sweep.subjects[subject],
					     &outcomes[subject]);
		if (turns[started] < 0) {
			ranks[2 * started].status = EXIT_CANNOT_RUN;
			break;
		}
	}
	if (started > 1 && started == sweep.subject_count)
		turns_conduct(ranks, turns, sweep.subject_count);

	int status = children_wait(ranks, 2 * (size_t)sweep.subject_count);

	while (started--)
		close(turns[started]);
	return status;
}

/* Each run has fresh processes, and starts with another subject. */
static int run_trials(struct outcome *outcomes)
{
	int status = EXIT_FINE;

	for (int run = 0; run < sweep.runs && status == EXIT_FINE; run++) {
		if (isatty(STDERR_FILENO))
			fprintf(stderr, "measuring, run %d of %d\r", run + 1, sweep.runs);
		status = (other_host >= 0 ? run_between_hosts : run_on_this_host)(
			&outcomes[outcome_index(&sweep, run, 0)], (unsigned)run);
	}
	return status;
}

static int run_sweep(void)
{
	size_t bytes = outcome_index(&sweep, sweep.runs, 0) * sizeof(struct outcome);
	struct outcome *outcomes = shared_alloc(bytes);
	int status = run_trials(outcomes);
	bool reports = status == EXIT_FINE && launch.rank != 1;
	uint64_t wrong = reports ? sweep_report(&sweep, outcomes, options.json) : 0;

	shared_free(outcomes, bytes);
	if (wrong)
		warnx("%" PRIu64 " messages arrived wrong", wrong);
	return wrong ? EXIT_PROBLEM : status;
}

int bench_main(int argc, char **argv)
{
	struct scratch scratch = {0};
	int status;

	if (argc > 1 && !strcmp(argv[1], "failover")) {
		argv[1] = program_invocation_short_name = "railscope bench failover";
		return failover_main(argc - 1, argv + 1);
	}
	if (argc > 1 && !strcmp(argv[1], "scale")) {
		argv[1] = program_invocation_short_name = "railscope bench scale";
		return scale_main(argc - 1, argv + 1);
	}
	if (!options_read(argc, argv, about, rows, &status))
		return status;
	if (!sweep.size_count && options.min_bytes > options.max_bytes)
		return usage_error("--min-bytes is larger than --max-bytes (%s)",
				   text_bytes(options.max_bytes).s);
	catch_interruptions();
	status = EXIT_CANNOT_RUN;
	if (complete_sweep() && (!launch_has_company(&launch) || meet_other_host()) &&
	    (setting("RAILSCOPE_STATE_DIR") || scratch_create(&scratch))) {
		choose_rails();
		status = run_sweep();
	}
	scratch_remove(&scratch);
	launch_release(&launch);
	return status;
}
