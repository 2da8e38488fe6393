/* `railscope demo`: the whole product on one host, with no GPU and no privileges. */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/options.h"
#include "tools/clock.h"
#include "tools/commands.h"
#include "tools/demo/ring.h"
#include "tools/demo/scrape.h"
#include "tools/demo/stages.h"
#include "tools/demo/standbys.h"
#include "tools/install.h"
#include "tools/run/rank.h"
#include "tools/run/tally.h"

#define LOOPBACK_RAILS "lo,lo,lo,lo"
#define SERVE_ADDRESS  "127.0.0.1:10168"
#define LINE_INTERVAL  (500 * NS_PER_MS)

enum { CUT_RAIL = 1, OUTAGE_LINES_MAX = 60 };

static const char about[] =
	"Usage: railscope demo [OPTION]...\n"
	"Starts ranks that load the plugin as NCCL does and run a verified ring all-reduce over\n"
	"four loopback rails. Shows the stages of their connections, the traffic by rail, and\n"
	"what the exporter serves. Needs no GPU and no privileges.\n";

static const struct speeds speeds = {4, {250, 250, 250, 250}};

static struct ring ring = {.size = 4, .devices = 1, .vector_bytes = 8 << 20};
static struct scrape_target exporter;
static struct scratch scratch;

static struct {
	int rounds;
	bool serve;
	bool fault;
} options = {.rounds = 20};

/* clang-format off */
static const struct option_row rows[] = {
	{"fault", NULL, option_flag, &options.fault,
	 .help = "run between two network namespaces instead, and cut\n"
		 "and heal a rail meanwhile, so that standbys take over;\n"
		 "needs ip, tc and nft, and root or unprivileged user\n"
		 "namespaces"},
	{"serve", NULL, option_flag, &options.serve,
	 .help = "keep running for Prometheus, until interrupted"},
	{"listen", "HOST:PORT", option_text, &exporter.listen,
	 .help = "the exporter's address (" SERVE_ADDRESS " with --serve;\n"
		 "otherwise a free port on loopback)"},
	{"ranks", "N", option_integer, &ring.size, "in the ring (4)", 2, RING_RANKS_MAX, 0},
	{"size", "SIZE", option_bytes, &ring.vector_bytes, "of the vector (8M)", 1, 1 << 30, 0},
	{"rounds", "N", option_integer, &options.rounds, "of all-reduce, without --fault (20)",
	 1, 1000000, 0},
	{0},
};
/* clang-format on */

struct watch {
	int64_t start;
	int64_t time;
	struct tally tally;
	struct standby_use standbys;
};

static double mbit_per_second(uint64_t bytes, int64_t span)
{
	return (double)bytes * 8 / 1e6 / to_seconds(span);
}

static void print_live_line(struct watch *watch)
{
	struct watch before = *watch;

	tally_take(&watch->tally, &scratch);
	watch->standbys = standby_use(&scratch);
	watch->time = monotonic_now();
	printf("  %4.1f s", to_seconds(watch->time - watch->start));
	for (unsigned i = 0; i < speeds.count; i++) {
		struct text name = testbed_rail_name(i);
		const struct rail_tally *rail = tally_rail(&watch->tally, name.s);
		uint64_t bytes =
			rail->received_bytes - tally_rail(&before.tally, name.s)->received_bytes;

		printf(" %6.0f %-4s", mbit_per_second(bytes, watch->time - before.time),
		       rail->paths_down ? "down" : "");
	}
	printf(" %8.0f %8d\n",
	       mbit_per_second(watch->standbys.received_bytes - before.standbys.received_bytes,
			       watch->time - before.time),
	       ring_rounds_done(&ring));
}

static bool watch_for(struct watch *watch, int lines)
{
	for (; lines > 0 && ring_keep_busy(&ring, LINE_INTERVAL); lines--)
		print_live_line(watch);
	return lines == 0;
}

/* A busy machine may need longer than usual to show a whole round on the standbys. */
static bool watch_outage(struct watch *watch)
{
	int rounds = ring_rounds_done(&ring);

	for (int line = 0; line < OUTAGE_LINES_MAX; line++) {
		if (line >= 4 && watch->standbys.borrowing && ring_rounds_done(&ring) > rounds + 1)
			break;
		if (!watch_for(watch, 1))
			return false;
	}
	return true;
}

static bool run_through_fault(const struct testbed *testbed)
{
	struct watch watch = {.start = monotonic_now(), .time = monotonic_now()};
	struct text rail = testbed_rail_name(CUT_RAIL);

	printf("\nMbit/s by rail, both directions together, and the part that is on standbys\n  "
	       "%6s",
	       "time");
	for (unsigned i = 0; i < speeds.count; i++)
		printf(" %6s %-4s", testbed_rail_name(i).s, "");
	printf(" %8s %8s\n", "standbys", "verified");
	if (!watch_for(&watch, 3))
		return false;
	printf("  -- from now on %s silently drops every packet\n", rail.s);
	if (!testbed_cut(testbed, CUT_RAIL, FAULT_DROP) || !watch_outage(&watch))
		return false;
	printf("  -- %s works again\n", rail.s);
	return testbed_heal(testbed, CUT_RAIL, FAULT_DROP) && watch_for(&watch, 7) &&
	       ring_run(&ring, 0);
}

static bool run_all_reduce(void)
{
	int64_t start = monotonic_now();

	if (!(ring.testbed ? run_through_fault(ring.testbed) : ring_run(&ring, options.rounds)))
		return false;
	printf("\nAll-reduce\n  %d rounds of %s in %s, and every sum was right on every rank\n",
	       ring_rounds_done(&ring), text_bytes(ring.vector_bytes).s,
	       text_duration(monotonic_now() - start).s);
	return true;
}

static int by_name(const void *a, const void *b)
{
	return strcmp(((const struct rail_tally *)a)->name, ((const struct rail_tally *)b)->name);
}

static void print_traffic(void)
{
	struct tally tally;
	uint64_t total = 0;

	tally_take(&tally, &scratch);
	qsort(tally.rails, tally.count, sizeof(*tally.rails), by_name);
	for (unsigned i = 0; i < tally.count; i++)
		total += tally.rails[i].sent_bytes;
	printf("\nTraffic by rail, all ranks together\n  %-6s %10s %10s %6s %10s %10s\n", "rail",
	       "sent", "received", "share", "resent", "failovers");
	for (const struct rail_tally *rail = tally.rails; rail < tally.rails + tally.count; rail++)
		printf("  %-6s %10s %10s %5.0f%% %10s %10" PRIu64 "\n", TEXT_FIELD(rail->name).s,
		       text_bytes(rail->sent_bytes).s, text_bytes(rail->received_bytes).s,
		       100 * (double)rail->sent_bytes / (double)total,
		       text_bytes(rail->resent_bytes).s, rail->failovers);
}

static bool is_sample_of(const char *line, const char *metric)
{
	return !strncmp(line, metric, strlen(metric)) && strstr(line, "rank=\"0\"") &&
	       strstr(line, "role=\"own\"");
}

static bool print_scrape(void)
{
	FILE *body = scrape(&exporter);
	unsigned series = 0;
	unsigned shown = 0;
	char line[4096];

	if (!body)
		return false;
	printf("\nScraped from http://%s/metrics\n", tcp_format(&exporter.address).s);
	while (fgets(line, sizeof(line), body)) {
		series += line[0] != '#';
		if (is_sample_of(line, "railscope_rail_sent_bytes_total{") ||
		    (options.fault && is_sample_of(line, "railscope_rail_failovers_total{"))) {
			printf("  %s", line);
			shown++;
		}
	}
	fclose(body);
	printf("  and %u more series\n", series - shown);
	if (!shown)
		warnx("the exporter serves nothing about rank 0's rails");
	return shown;
}

static void serve(void)
{
	struct text address = tcp_format(&exporter.address);

	printf("\nRunning on, until Ctrl-C\n"
	       "  status page:        http://%s/\n"
	       "  Prometheus target:  %s\n"
	       "  in a terminal:      railscope top --state-dir %s\n",
	       address.s, address.s, scratch.path);
	while (ring_run(&ring, 1) && !child_has_ended(&exporter.child))
		nap(250 * NS_PER_MS);
	if (child_has_ended(&exporter.child) && !interrupted())
		warnx("the exporter has ended");
}

/* Returns whether it came to its intended end. */
static bool perform(void)
{
	if (!scrape_target_start(&exporter))
		return false;
	printf("Starting %d ranks %s, each with %s\n", ring.size,
	       ring.testbed ? "on two pretend hosts, with four devices of one 250 Mbit/s rail"
			    : "on the rails " LOOPBACK_RAILS,
	       strrchr(ring.plugin, '/') + 1);
	if (!ring_start(&ring))
		return false;
	printf("\nConnection stages, and the time spent in each\n");
	print_ring_stages(&scratch, ring.size);
	if (!run_all_reduce())
		return false;
	if (ring.testbed)
		print_borrowers(&scratch);
	print_traffic();
	if (!print_scrape())
		return false;
	if (options.serve)
		serve();
	return !options.serve || interrupted();
}

static int perform_and_clean_up(void)
{
	if (!scratch_create(&scratch))
		return EXIT_CANNOT_RUN;

	bool finished = perform();
	int status = ring_stop(&ring);

	scrape_target_stop(&exporter);
	scratch_remove(&scratch);
	return status == EXIT_FINE && !finished ? EXIT_CANNOT_RUN : status;
}

int demo_main(int argc, char **argv)
{
	static char program[PATH_MAX];
	static struct testbed testbed;
	int status;

	if (!options_read(argc, argv, about, rows, &status))
		return status;
	if (!install_default_plugin(&ring.plugin) || !install_find(INSTALLED_EXPORTER, program))
		return EXIT_CANNOT_RUN;
	exporter.program = program;
	if (!exporter.listen)
		exporter.listen = options.serve ? SERVE_ADDRESS : "127.0.0.1:0";

	setvbuf(stdout, NULL, _IOLBF, 0);
	catch_interruptions();
	forget_rail_settings();
	setenv("RAILSCOPE_RAILS", LOOPBACK_RAILS, 1);
	if (!options.fault)
		return perform_and_clean_up();
	if (!testbed_create(&testbed, &speeds))
		return EXIT_CANNOT_RUN;
	ring.testbed = &testbed;
	ring.devices = (int)speeds.count;
	status = perform_and_clean_up();
	testbed_destroy(&testbed);
	return status;
}
