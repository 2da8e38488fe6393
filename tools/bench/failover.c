#include "tools/bench/failover.h"

#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/options.h"
#include "plugin/util/parse.h"
#include "tools/bench/sweep.h"
#include "tools/install.h"
#include "tools/run/allocate.h"
#include "tools/run/channel.h"
#include "tools/run/child.h"
#include "tools/run/flow.h"
#include "tools/run/scratch.h"

static const char about[] =
	"Usage: railscope bench failover [OPTION]...\n"
	"Streams verified messages between two network namespaces over shaped rails, cuts one\n"
	"rail, heals it, and reports what that cost. Needs ip, tc and nft, and root or\n"
	"unprivileged user namespaces.\n";

static struct scenario scenario = {
	.speeds = {4, {500, 500, 500, 500}},
	.durations = {NS_PER_S, 2 * NS_PER_S, 3 * NS_PER_S, 5 * NS_PER_S},
	.size = 1 << 20,
	.window = 8,
};

static struct {
	const char *plugin;
	int64_t timeout;
	bool fault_chosen;
	bool json;
} options = {.timeout = 60 * NS_PER_S};

struct run {
	struct testbed testbed;
	struct scratch scratch;
	struct child ranks[TESTBED_HOSTS];
	int channel[TESTBED_HOSTS];
	int host; /* of the rank that is being started: 0 sends, and 1 receives */
	struct board *board;
	struct recording recording;
};

static const char *read_speed(const struct option_row *row, const char *text)
{
	struct speeds *speeds = row->value;

	if (speeds->count < TESTBED_RAILS_MAX &&
	    integer_parse(text, 1, 100000, &speeds->mbps[speeds->count++]))
		return NULL;
	return "1 to 8 speeds in Mbit/s, such as 1000,1000,500,100";
}

static const char *read_speeds(const struct option_row *row, const char *text)
{
	*(struct speeds *)row->value = (struct speeds){0};
	return option_list(row, text, read_speed);
}

static const char *read_fault(const struct option_row *row, const char *text)
{
	(void)row;
	options.fault_chosen = true;
	scenario.disturbance = strcmp(text, "none") ? DISTURB_RAIL : DISTURB_NOTHING;
	for (scenario.fault = 0; scenario.fault < RAIL_FAULT_COUNT; scenario.fault++)
		if (!strcmp(text, rail_fault_name(scenario.fault)))
			return NULL;
	return scenario.disturbance == DISTURB_NOTHING ? NULL : "drop, one-way, link-down or none";
}

/* clang-format off */
static const struct option_row rows[] = {
	{"speeds", "LIST", read_speeds, &scenario.speeds,
	 .help = "of the rails, in Mbit/s (500,500,500,500)"},
	{"fault", "KIND", read_fault,
	 .help = "drop: silent loss both ways (the default); one-way:\n"
		 "toward the receiver only; link-down; or none"},
	{"rail", "N", option_integer, &scenario.rail, "the rail to cut (0)",
	 0, TESTBED_RAILS_MAX - 1, 0},
	{"new-speeds", "LIST", read_speeds, &scenario.new_speeds,
	 .help = "change to these speeds instead of cutting a rail"},
	{"warm-up", "TIME", option_duration, &scenario.durations[PHASE_WARM_UP],
	 .help = "before anything counts (1s)"},
	{"before", "TIME", option_duration, &scenario.durations[PHASE_BEFORE],
	 .help = "before the fault; with none, the whole run (2s)"},
	{"outage", "TIME", option_duration, &scenario.durations[PHASE_DURING],
	 .help = "until the rail heals, or to adapt to new speeds (3s)"},
	{"after", "TIME", option_duration, &scenario.durations[PHASE_AFTER],
	 .help = "after that (5s)"},
	{"size", "SIZE", option_bytes, &scenario.size, "of a message (1M)", 1, SWEEP_BYTES_MAX, 0},
	{"window", "N", option_integer, &scenario.window, "messages in flight (8)",
	 1, NCCL_RECEIVES_IN_FLIGHT, 'w'},
	{"plugin", "PATH", option_text, &options.plugin,
	 .help = "any NCCL network plugin; only Railscope tells its\ntraffic by rail"},
	{"timeout", "TIME", option_duration, &options.timeout,
	 .help = "give up when nothing moves for so long (60s)"},
	{"json", NULL, option_flag, &options.json, .help = "report as JSON, with a timeline"},
	{0},
};
/* clang-format on */

static bool send_until_told(struct flow *flow, const struct board *board)
{
	while (!flow_is_done(flow)) {
		if (board->phase == PHASE_COUNT)
			flow_end(flow);
		if (!flow_step(flow))
			return false;
	}
	return true;
}

static bool receive_and_time(struct flow *flow, struct board *board)
{
	int64_t last = monotonic_now();
	int last_phase = PHASE_WARM_UP;

	while (!flow_is_done(flow)) {
		if (!flow_step(flow))
			return false;
		if (flow->delivered == board->delivered)
			continue;

		int64_t now = monotonic_now();
		int phase = board->phase;

		/* A gap that a cut or a healing begins or ends is not one of the quiet before. */
		if (last_phase == PHASE_BEFORE && phase > PHASE_BEFORE && phase < PHASE_COUNT)
			last_phase = PHASE_DURING;
		for (int i = last_phase; i <= phase && i < PHASE_COUNT; i++)
			if (now - last > board->longest_gap[i])
				board->longest_gap[i] = now - last;
		last = now;
		last_phase = phase;
		board->delivered = flow->delivered;
	}
	board->wrong = flow->wrong;
	return true;
}

static bool open_link(struct link *link, struct rank *rank, bool sends, int channel)
{
	char handle[NCCL_HANDLE_BYTES];

	if (!sends && !link_listen(link, rank))
		return false;
	if (!channel_swap(channel, link->handle, handle, sizeof(handle)))
		return rank_fail(rank, "the other rank has gone");
	if (sends)
		link_connect(link, rank, handle);
	return links_establish(link, 1) &&
	       link_allocate(link, flow_slot_bytes(scenario.size) * (size_t)scenario.window);
}

static int run_rank(void *context)
{
	const struct run *run = context;
	bool sends = run->host == 0;
	struct rank rank = {.patience = {.limit = options.timeout, .naps = true}};
	struct link link = {0};
	struct flow flow = {
		.link = &link,
		.size = scenario.size,
		.window = (unsigned)scenario.window,
		.count = FLOW_ENDLESS,
		.verifies = true,
	};

	if (!testbed_enter(&run->testbed, run->host))
		return EXIT_CANNOT_RUN;
	rank_label("bench", run->host);
	if (!rank_start(&rank, options.plugin, 0, 0xfa11))
		errx(EXIT_CANNOT_RUN, "%s", rank.error.s);
	if (!open_link(&link, &rank, sends, run->channel[run->host]) ||
	    !(sends ? send_until_told(&flow, run->board) : receive_and_time(&flow, run->board)))
		errx(EXIT_PROBLEM, "%s", rank.error.s);
	channel_swap(run->channel[run->host], "", &(char){0}, 1);
	link_close(&link);
	rank_finish(&rank);
	return EXIT_FINE;
}

static bool all_is_well(struct run *run)
{
	return !interrupted() && !child_has_ended(&run->ranks[0]) &&
	       !child_has_ended(&run->ranks[1]);
}

static void take_sample(struct run *run, enum phase phase)
{
	struct recording *recording = &run->recording;
	struct sample *sample = &recording->samples[recording->sample_count++];

	tally_take(&recording->tally, &run->scratch);
	*sample = (struct sample){monotonic_now(), phase, run->board->delivered, {0}};
	for (unsigned rail = 0; rail < scenario.speeds.count; rail++)
		sample->rail_bytes[rail] =
			tally_rail(&recording->tally, testbed_rail_name(rail).s)->received_bytes;
}

static bool disturb(const struct testbed *testbed, enum phase phase)
{
	unsigned rail = (unsigned)scenario.rail;

	if (scenario.disturbance == DISTURB_SPEEDS)
		return phase != PHASE_DURING || testbed_shape(testbed, &scenario.new_speeds);
	if (phase == PHASE_DURING)
		return testbed_cut(testbed, rail, scenario.fault);
	return phase != PHASE_AFTER || testbed_heal(testbed, rail, scenario.fault);
}

/* A phase's clock starts before its commands run, so their time counts against the plugin. */
static bool record_phase(struct run *run, enum phase phase)
{
	run->board->phase = (int)phase;
	take_sample(run, phase);
	if (!disturb(&run->testbed, phase))
		return false;

	int64_t end = monotonic_now() + scenario.durations[phase];

	do {
		nap(SAMPLE_INTERVAL);
		take_sample(run, phase);
		if (!all_is_well(run))
			return true;
	} while (monotonic_now() < end);
	return true;
}

static int record(struct run *run)
{
	for (run->host = 0; run->host < TESTBED_HOSTS; run->host++)
		child_start(&run->ranks[run->host], run->host ? "receiver" : "sender", run_rank,
			    run);
	while (!run->board->delivered && all_is_well(run))
		nap(SAMPLE_INTERVAL);
	for (enum phase phase = 0; phase <= last_phase(&scenario) && all_is_well(run); phase++) {
		if (!record_phase(run, phase)) {
			child_stop(&run->ranks[0], SIGKILL);
			break;
		}
	}
	run->board->phase = PHASE_COUNT;

	int status = children_wait(run->ranks, TESTBED_HOSTS);

	return interrupted() ? EXIT_CANNOT_RUN : status;
}

static int record_and_report(struct run *run)
{
	size_t samples = 0;

	for (enum phase phase = 0; phase < PHASE_COUNT; phase++)
		samples += (size_t)(scenario.durations[phase] / SAMPLE_INTERVAL) + 2;
	run->recording.samples = shared_alloc(samples * sizeof(struct sample));
	run->recording.board = run->board = shared_alloc(sizeof(*run->board));

	int status = record(run);

	if (status == EXIT_FINE)
		failover_report(&scenario, &run->recording, options.json);
	if (run->board->wrong) {
		warnx("%" PRIu64 " messages arrived wrong", run->board->wrong);
		status = EXIT_PROBLEM;
	}
	shared_free(run->recording.samples, samples * sizeof(struct sample));
	shared_free(run->board, sizeof(*run->board));
	return status;
}

static int complete_scenario(void)
{
	unsigned rails = scenario.speeds.count;

	if (scenario.new_speeds.count && options.fault_chosen)
		return usage_error("--new-speeds takes the place of --fault; give only one");
	if (scenario.new_speeds.count && scenario.new_speeds.count != rails)
		return usage_error("--new-speeds must list %u speeds, one for each rail", rails);
	if (scenario.new_speeds.count)
		scenario.disturbance = DISTURB_SPEEDS;
	if ((unsigned)scenario.rail >= rails)
		return usage_error("there is no rail %d: there are %u, counted from 0",
				   scenario.rail, rails);
	return EXIT_FINE;
}

int failover_main(int argc, char **argv)
{
	static struct run run;
	int status;

	if (!options_read(argc, argv, about, rows, &status))
		return status;
	if (complete_scenario() != EXIT_FINE || !install_default_plugin(&options.plugin))
		return EXIT_CANNOT_RUN;
	catch_interruptions();
	if (!channel_pair(run.channel) || !testbed_create(&run.testbed, &scenario.speeds))
		return EXIT_CANNOT_RUN;
	status = scratch_create(&run.scratch) ? record_and_report(&run) : EXIT_CANNOT_RUN;
	scratch_remove(&run.scratch);
	testbed_destroy(&run.testbed);
	return status;
}
