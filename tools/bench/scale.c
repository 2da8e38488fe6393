#include "tools/bench/scale.h"

#include <err.h>
#include <string.h>
#include <sys/param.h>

#include "common/options.h"
#include "plugin/util/numbers.h"
#include "tools/bench/growth.h"
#include "tools/bench/ledger.h"
#include "tools/bench/mishap.h"
#include "tools/bench/sweep.h"
#include "tools/install.h"
#include "tools/run/allocate.h"
#include "tools/run/child.h"
#include "tools/run/scratch.h"

static const char about[] =
	"Usage: railscope bench scale [OPTION]...\n"
	"Measures on one host what many connections, peers and communicators cost, each against a\n"
	"tenth as many, and how long a dead rail or a killed peer holds up a connection.\n";

/* Railscope reports a wait once it is a second old. */
#define HANG_TIME (1500 * NS_PER_MS)

/* The smaller message is written in one stripe, and the larger in one for each of four rails. */
enum { FURTHER_CONNECTIONS = 100, ONE_STRIPE = 16 * 1024, FOUR_STRIPES = 256 * 1024 };

static struct {
	const char *plugin;
	const char *rails;
	unsigned only; /* a bit for each case */
	int connections;
	int busy;
	int peers;
	int ranks;
	int comms;
	int runs;
	int64_t time;
	bool json;
} options = {.rails = "lo,lo,lo,lo",
	     .connections = 4000,
	     .busy = 16,
	     .peers = 64,
	     .ranks = 32,
	     .comms = 100,
	     .runs = 3,
	     .time = 2 * NS_PER_S};

static struct crowd_figures *latest; /* shared */

static int run_crowd(enum crowd_work work, const char *rails, int peers, int connections)
{
	struct crowd crowd = {options.plugin, rails, peers, connections, options.time};

	ledger_section("", "");
	return crowd_run(&crowd, work, latest);
}

/* After a trial that failed nothing is reported, so what the cases note then does not matter. */
static int measure_test(void)
{
	int status = run_crowd(WORK_EMPTY_TEST, "lo", 1, 1);
	double alone = latest->empty_test_ns;

	if (status == EXIT_FINE)
		status = run_crowd(WORK_EMPTY_TEST, options.rails, 1, options.connections);
	ledger_note("empty_test_ns", "a test that finds nothing: one rail, one connection (ns)",
		    alone);
	ledger_note("crowded_empty_test_ns",
		    text_format("  the same: %.40s, %d connections (ns)", options.rails,
				options.connections)
			    .s,
		    latest->empty_test_ns);
	ledger_note("empty_test_ratio", "  the ratio", latest->empty_test_ns / alone);
	return status;
}

static int measure_connect(void)
{
	int status = run_crowd(WORK_CONNECT, "lo", 1, FURTHER_CONNECTIONS + 1);

	ledger_note("further_connection_us", "a further connection to a known peer (us)",
		    latest->further_connection_ns / 1e3);
	return status;
}

static int measure_pattern(void)
{
	int status = run_crowd(WORK_PATTERN, "lo", 1, options.busy);

	ledger_note("pattern_gigabytes_per_second",
		    text_format("%d busy connections, grouped receives (GB/s)", options.busy).s,
		    latest->pattern_messages_per_second * PATTERN_BYTES / 1e9);
	return status;
}

static int measure_idle(void)
{
	int status = run_crowd(WORK_IDLE, options.rails, options.peers, 1);

	ledger_note("idle_cpu_percent",
		    text_format("an idle process with %d peers (%% of a core)", options.peers).s,
		    100 * latest->idle_cpu_share);
	return status;
}

static int tenth_of(int count)
{
	return MAX((count + 5) / 10, 1);
}

/* The smallest job: two ranks, with one connection each way. */
static struct mesh two_ranks(void)
{
	return (struct mesh){options.plugin, options.rails,    .ranks = 2,
			     .comms = 1,     .connections = 1, .bytes = FOUR_STRIPES};
}

static int measure_connections(void)
{
	struct mesh full = two_ranks();

	full.connections = (options.connections + 1) / 2;
	full.acquainted = true;
	full.bytes = ONE_STRIPE;
	full.wait = MIN(HANG_TIME, options.time);

	struct mesh tenth = full;

	tenth.connections = tenth_of(full.connections);
	ledger_section("connections",
		       text_format("%d connections to one peer", 2 * full.connections).s);
	return growth_measure(&full, &tenth, true);
}

static int measure_peers_of(int peers, bool star)
{
	struct mesh full = two_ranks(), tenth = full;

	full.star = tenth.star = star;
	full.ranks = 1 + peers;
	tenth.ranks = 1 + tenth_of(peers);
	return growth_measure(&full, &tenth, false);
}

static int measure_all_to_all(void)
{
	ledger_section("all_to_all", text_format("%d processes, all-to-all", options.ranks).s);
	return measure_peers_of(options.ranks - 1, false);
}

static int measure_peers(void)
{
	ledger_section("peers", text_format("%d peers that connect at once", options.peers).s);
	return measure_peers_of(options.peers, true);
}

static int measure_communicators(void)
{
	struct mesh full = two_ranks(), tenth = full;

	full.comms = options.comms;
	tenth.comms = tenth_of(options.comms);
	ledger_section("communicators",
		       text_format("%d communicators of two ranks", options.comms).s);
	return growth_measure(&full, &tenth, false);
}

static int measure_dead_rail(void)
{
	double seconds;
	int status = mishap_dead_rail(options.plugin, &seconds);

	if (status == EXIT_CANNOT_RUN && !options.only && !interrupted()) {
		warnx("dead-rail is left out");
		return EXIT_FINE;
	}
	ledger_section("", "faults");
	ledger_note("dead_rail_connect_ms", "connect, with the first of four rails dead (ms)",
		    1e3 * seconds);
	return status;
}

static int measure_killed_peer(void)
{
	double sender, receiver = 0;
	int status = mishap_killed_peer(options.plugin, options.rails, DIRECTION_SEND, &sender);

	if (status == EXIT_FINE)
		status = mishap_killed_peer(options.plugin, options.rails, DIRECTION_RECV,
					    &receiver);
	ledger_section("", "faults");
	ledger_note("killed_peer_send_seconds", "a killed peer is a sender's error after (s)",
		    sender);
	ledger_note("killed_peer_recv_seconds", "a killed peer is a receiver's error after (s)",
		    receiver);
	return status;
}

enum repetition { REPEATED, REPEATED_IF_NAMED, ONCE };

static const struct scale_case {
	const char *name;
	int (*measure)(void);
	enum repetition repetition;
} cases[] = {
	{"test", measure_test, REPEATED},
	{"connect", measure_connect, REPEATED},
	{"pattern", measure_pattern, REPEATED},
	{"idle", measure_idle, ONCE},
	{"connections", measure_connections, REPEATED},
	{"all-to-all", measure_all_to_all, REPEATED_IF_NAMED},
	{"peers", measure_peers, REPEATED_IF_NAMED},
	{"communicators", measure_communicators, REPEATED_IF_NAMED},
	{"dead-rail", measure_dead_rail, REPEATED_IF_NAMED},
	{"killed-peer", measure_killed_peer, REPEATED_IF_NAMED},
};

enum { CASE_COUNT = COUNT_OF(cases) };

static const char *read_case(const struct option_row *row, const char *text)
{
	(void)row;
	for (unsigned i = 0; i < CASE_COUNT; i++) {
		if (!strcmp(text, cases[i].name)) {
			options.only |= 1U << i;
			return NULL;
		}
	}
	return "test, connect, pattern, idle, connections, all-to-all, peers, communicators, "
	       "dead-rail or killed-peer";
}

static const char *read_only(const struct option_row *row, const char *text)
{
	return option_list(row, text, read_case);
}

/* clang-format off */
static const struct option_row rows[] = {
	{"only", "LIST", read_only,
	 .help = "of test, connect, pattern, idle, connections,\n"
		 "all-to-all, peers, communicators, dead-rail and\nkilled-peer"},
	{"rails", "LIST", option_text, &options.rails,
	 .help = "for all but connect, pattern and dead-rail\n(lo,lo,lo,lo)"},
	{"connections", "N", option_integer, &options.connections,
	 "of a process, in test and connections (4000)", 1, 100000, 0},
	{"busy", "N", option_integer, &options.busy, "connections in the pattern (16)", 1, 256, 0},
	{"peers", "N", option_integer, &options.peers, "in idle and peers (64)", 1, 256, 0},
	{"ranks", "N", option_integer, &options.ranks, "in all-to-all (32)", 2, 256, 0},
	{"communicators", "N", option_integer, &options.comms, "of a process (100)", 1, 1000, 0},
	{"time", "TIME", option_duration, &options.time,
	 .help = "for which the idle process idles (2s)"},
	{"runs", "N", option_integer, &options.runs,
	 "of test, connect, pattern and connections, and of\nall but idle that --only names (3)",
	 1, RUNS_MAX, 0},
	{"plugin", "PATH", option_text, &options.plugin,
	 .help = "any NCCL network plugin (Railscope)"},
	{"json", NULL, option_flag, &options.json, .help = "report as JSON"},
	{0},
};
/* clang-format on */

static int runs_of(unsigned index)
{
	enum repetition repetition = cases[index].repetition;

	if (options.only && !(options.only >> index & 1))
		return 0;
	if (repetition == ONCE || (repetition == REPEATED_IF_NAMED && !options.only))
		return 1;
	return options.runs;
}

static int measure_all(void)
{
	int status = EXIT_FINE;

	for (unsigned i = 0; i < CASE_COUNT; i++) {
		for (int run = 0; run < runs_of(i) && status == EXIT_FINE; run++)
			status = cases[i].measure();
	}
	return status;
}

int scale_main(int argc, char **argv)
{
	struct scratch scratch;
	int status;

	if (!options_read(argc, argv, about, rows, &status))
		return status;
	catch_interruptions();
	if (!install_default_plugin(&options.plugin) || !scratch_create(&scratch))
		return EXIT_CANNOT_RUN;
	allow_many_descriptors();
	latest = shared_alloc(sizeof(*latest));
	status = measure_all();
	if (status == EXIT_FINE)
		ledger_report(options.json);
	shared_free(latest, sizeof(*latest));
	scratch_remove(&scratch);
	return status;
}
