/* Runs seeds in a child process, so that a crash or a hang is one more failing seed. */
#include <inttypes.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "plugin/base/parse.h"
#include "tests/sim/report.h"
#include "tests/sim/run.h"
#include "tests/sim/scenario.h"

#if defined(__SANITIZE_THREAD__) /* which is slow, and has only one thread to watch */
enum { SUITE_SEEDS = 100 };
#elif defined(__SANITIZE_ADDRESS__)
enum { SUITE_SEEDS = 800 };
#else
enum { SUITE_SEEDS = 6000 };
#endif

enum { FENCE_SEEDS = 200, REPLAYED_SEEDS = 10, FAILURES_SHOWN = 20, SECONDS_PER_SEED = 120 };

static const char usage[] =
	"Usage: %s [-v | -vv] [-f] [-p PROVIDER] [SEED [COUNT]]\n"
	"Simulates COUNT seeds from SEED on, or just that one. With no seed, runs the test suite.\n"
	"  -v   tell the faults, the calls and the plugin's log\n"
	"  -vv  and all that crosses the network\n"
	"  -p   play only tcp, verbs, efa, efa-direct or cxi\n"
	"  -f   break the fence: closing an endpoint no longer stops the writes to it\n";

static const char *program;

/* Returns whether all passed. If not, the report tells of the first that failed. */
static bool run_series(uint64_t first, uint64_t end)
{
	int status = 0;

	report->broken = INVARIANT_NONE;

	pid_t child = fork();

	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (uint64_t seed = first; seed < end; seed++) {
			alarm(SECONDS_PER_SEED);
			run_seed(seed);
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

static void print_failure(void)
{
	printf("seed %" PRIu64 ": %s: %s\n  replay: %s -v%s%s%s %" PRIu64 "\n", report->seed,
	       report->broken ? invariant_name(report->broken) : "crash", report->detail, program,
	       fence_leaks ? " -f" : "", chosen_personality ? " -p " : "",
	       chosen_personality ? chosen_personality->name : "", report->seed);
}

static bool seeds_pass(uint64_t first, uint64_t count)
{
	uint64_t end = first + count;
	unsigned failures = 0;

	for (uint64_t next = first; next < end && !run_series(next, end); next = report->seed + 1) {
		print_failure();
		if (++failures == FAILURES_SHOWN)
			break;
	}
	printf("seeds %" PRIu64 " to %" PRIu64 ": %u failed, in %" PRId64 " s of virtual time\n",
	       first, report->seed, failures, report->virtual_ms / 1000);
	for (unsigned tally = 0; tally < TALLY_COUNT; tally++)
		printf("%10" PRIu64 " %s\n", report->tallies[tally], tally_name(tally));
	return !failures;
}

/* Seeds that pass prove nothing of what they never met. */
static bool all_was_exercised(void)
{
	for (unsigned tally = 0; tally < TALLY_COUNT; tally++) {
		if (!report->tallies[tally]) {
			printf("no seed had any %s\n", tally_name(tally));
			return false;
		}
	}
	return true;
}

static bool seeds_replay(void)
{
	for (uint64_t seed = 2; seed < 2 + REPLAYED_SEEDS; seed++) {
		run_series(seed - 1, seed + 1);

		uint64_t in_series = report->digest;

		if (!run_series(seed, seed + 1) || report->digest != in_series) {
			printf("seed %" PRIu64 " goes differently when it is run alone\n", seed);
			return false;
		}
	}
	printf("a seed goes the same alone as in a series\n");
	return true;
}

static bool broken_fence_is_caught(void)
{
	fence_leaks = true;
	if (run_series(1, 1 + FENCE_SEEDS) || report->broken != INVARIANT_LATE_WRITE) {
		printf("with the fence broken, no late write was found in %d seeds\n", FENCE_SEEDS);
		return false;
	}
	printf("with the fence broken, as it should be, ");
	print_failure();
	return true;
}

static bool suite_passes(void)
{
	return seeds_pass(1, SUITE_SEEDS) && all_was_exercised() && seeds_replay() &&
	       broken_fence_is_caught();
}

static bool choose_personality(const char *name)
{
	for (unsigned i = 0; i < PERSONALITY_COUNT; i++) {
		if (strcmp(personalities[i].name, name) == 0)
			chosen_personality = &personalities[i];
	}
	return chosen_personality;
}

int main(int argc, char **argv)
{
	int numbers[] = {0, 1};
	bool understood = true;

	program = argv[0];
	setvbuf(stdout, NULL, _IOLBF, 0);
	/* Each run would otherwise map and fault in the same memory anew. */
	mallopt(M_MMAP_THRESHOLD, 32 * MIB);
	mallopt(M_TRIM_THRESHOLD, GIB);
	report = mmap(NULL, sizeof(*report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (report == MAP_FAILED) {
		perror("cannot map memory");
		return 2;
	}
	for (int option; (option = getopt(argc, argv, "vfp:")) != -1;) {
		report->verbosity += option == 'v';
		fence_leaks |= option == 'f';
		understood &= option == 'p' ? choose_personality(optarg) : option != '?';
	}
	for (int i = 0; understood && optind + i < argc; i++)
		understood = i < 2 && integer_parse(argv[optind + i], 1, INT_MAX, &numbers[i]);
	if (!understood) {
		fprintf(stderr, usage, program);
		return 2;
	}
	return !(numbers[0] ? seeds_pass((uint64_t)numbers[0], (uint64_t)numbers[1])
			    : suite_passes());
}
