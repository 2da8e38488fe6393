#include "tests/sim/trial.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "plugin/util/log.h"
#include "tests/sim/crowd.h"
#include "tests/sim/incast.h"
#include "tests/sim/report.h"
#include "tests/sim/run.h"
#include "tests/sim/slowdown.h"
#include "tests/sim/threads.h"

enum { FAILURES_SHOWN = 20, SECONDS_PER_RUN = 300 };

/* Runs `play` for each number up to `end`, and stops at the first that fails. */
static bool pass_in_child(void (*play)(uint64_t number), uint64_t first, uint64_t end)
{
	int status = 0;

	report->broken = INVARIANT_NONE;

	pid_t child = fork();

	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (report->number = first; report->number < end; report->number++) {
			alarm(SECONDS_PER_RUN);
			play(report->number);
		}
		exit(0);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0) {
		perror("cannot run a child process");
		exit(2);
	}
	if (status && !report->broken)
		snprintf(report->detail, sizeof(report->detail), "%s",
			 WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "see above");
	return status == 0;
}

void print_failure(void)
{
	struct line options = {0};

	if (revocation_leaks)
		line_add(&options, " -f");
	if (chosen_personality)
		line_add(&options, " -p %s", chosen_personality->name);
	if (report->form == FORM_SHORT_LIFE)
		line_add(&options, " -n %u", report->failing_call);
	if (report->form == FORM_CROWD)
		line_add(&options, " -c %" PRIu64, report->number);
	if (report->form == FORM_SLOWDOWN)
		line_add(&options, " -s");
	if (report->form == FORM_INCAST)
		line_add(&options, " -i");
	if (report->form == FORM_THREADS)
		line_add(&options, " -t");
	printf("seed %" PRIu64 ": %s: %s\n  replay: %s -v%s %" PRIu64 "\n", report->seed,
	       report->broken ? invariant_name(report->broken) : "crash", report->detail,
	       program_invocation_name, options.s, report->seed);
}

/* Goes on after a failure. */
static unsigned count_failures(void (*play)(uint64_t number), uint64_t first, uint64_t end)
{
	unsigned failures = 0;

	for (uint64_t next = first;
	     next < end && failures < FAILURES_SHOWN && !pass_in_child(play, next, end);
	     next = report->number + 1, failures++)
		print_failure();
	return failures;
}

static void play_seed(uint64_t seed)
{
	report->failing_call = 0;
	run_seed(seed, FORM_RANDOM);
}

bool seeds_pass_quietly(uint64_t first, uint64_t end)
{
	return pass_in_child(play_seed, first, end);
}

static void print_tallies(const uint64_t before[TALLY_COUNT])
{
	for (unsigned tally = 0; tally < TALLY_COUNT; tally++) {
		if (report->tallies[tally] > before[tally])
			printf("%10" PRIu64 " %s\n", report->tallies[tally] - before[tally],
			       tally_name(tally));
	}
}

bool seeds_pass(uint64_t first, uint64_t count)
{
	unsigned failures = count_failures(play_seed, first, first + count);

	printf("seeds %" PRIu64 " to %" PRIu64 ": %u failed, in %" PRId64 " s of virtual time\n",
	       first, report->seed, failures, report->virtual_ms / 1000);
	print_tallies((uint64_t[TALLY_COUNT]){0});
	return !failures;
}

static void play_short_life(uint64_t failing_call)
{
	report->failing_call = (unsigned)failing_call;
	run_seed(report->seed, FORM_SHORT_LIFE);
	require(report->calls >= failing_call, INVARIANT_PROGRESS, "there are only %u calls",
		report->calls);
}

bool short_life_fails_over(uint64_t seed)
{
	uint64_t failovers = report->tallies[TALLY_FAILOVERS];
	uint64_t revocations = report->tallies[TALLY_REVOCATIONS];

	report->seed = seed;
	return pass_in_child(play_short_life, 0, 1) &&
	       report->tallies[TALLY_FAILOVERS] > failovers &&
	       report->tallies[TALLY_REVOCATIONS] > revocations;
}

bool failed_call_passes(uint64_t seed, unsigned call)
{
	report->seed = seed;
	return !count_failures(play_short_life, call, call + 1);
}

/* The calls that are to fail, from a run in which none did. */
static unsigned chosen_calls[CALLS_LISTED];

static void play_chosen_call(uint64_t index)
{
	play_short_life(chosen_calls[index]);
}

bool failed_calls_pass(uint64_t seed, unsigned stride)
{
	unsigned count = 0, allocations = 0;

	if (!failed_call_passes(seed, 0))
		return false;

	unsigned calls = MIN(report->calls, CALLS_LISTED);

	for (unsigned call = 0; call < calls; call++) {
		allocations += report->allocates[call];
		if (report->allocates[call] || call % stride == 0)
			chosen_calls[count++] = call + 1;
	}

	unsigned failures = count_failures(play_chosen_call, 0, count);

	printf("%s, seed %" PRIu64 ": %u allocations and %u of %u libfabric calls failed in turn, "
	       "and %u runs went wrong\n",
	       chosen_personality ? chosen_personality->name : "any provider", seed, allocations,
	       count - allocations, calls - allocations, failures);
	return !failures;
}

static bool stagings_pass(void (*play)(uint64_t seed), const char *what, uint64_t first,
			  uint64_t count)
{
	uint64_t before[TALLY_COUNT];

	memcpy(before, report->tallies, sizeof(before));
	report->failing_call = 0;

	unsigned failures = count_failures(play, first, first + count);

	printf("%s in %" PRIu64 " runs, and %u went wrong\n", what, count, failures);
	print_tallies(before);
	return !failures;
}

bool slowdowns_pass(uint64_t first, uint64_t count)
{
	return stagings_pass(slowdown_run, "a rail died and then slowed", first, count);
}

bool incasts_pass(uint64_t first, uint64_t count)
{
	return stagings_pass(incast_run, "senders swamped a receiver", first, count);
}

bool threads_pass(uint64_t first, uint64_t count)
{
	return stagings_pass(threads_run, "threads shared workers", first, count);
}

static void play_crowd(uint64_t peers)
{
	crowd_run(report->seed, (unsigned)peers);
}

static void print_costs(const char *phase, const uint64_t *costs, double peers)
{
	printf("%-10s%8.0f%10.1f%8.1f%8.1f%8.1f%11.2f%8.0f%8" PRIu64 "\n", phase,
	       (double)costs[COST_BYTES] / peers, (double)costs[COST_MESSAGES] / peers,
	       (double)costs[COST_PROBES] / peers, (double)costs[COST_CALLS] / peers,
	       (double)costs[COST_PROCESSOR_NS] / peers / NS_PER_US,
	       (double)costs[COST_FAILOVERS] / peers, (double)costs[COST_VIRTUAL_NS] / NS_PER_MS,
	       costs[COST_REVOCATIONS]);
}

bool crowd_passes(uint64_t seed, unsigned peers)
{
	uint64_t total[COST_COUNT] = {0};

	report->seed = seed;
	report->failing_call = 0;
	if (count_failures(play_crowd, peers, peers + 1))
		return false;
	printf("%4u peers%s%16s\n", peers, "   -------------------- for each peer ---------------",
	       "--- in all --");
	printf("%-10s%8s%10s%8s%8s%8s%11s%8s%8s\n", "", "bytes", "messages", "probes", "calls",
	       "CPU us", "failovers", "ms", "revoked");
	for (unsigned phase = 0; phase < CROWD_PHASE_COUNT; phase++) {
		print_costs(crowd_phase_name(phase), report->costs[phase], peers);
		for (unsigned cost = 0; cost < COST_COUNT; cost++)
			total[cost] += report->costs[phase][cost];
	}
	print_costs("total", total, peers);
	memcpy(report->total_costs, total, sizeof(total));
	return true;
}
