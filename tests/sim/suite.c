#include "tests/sim/suite.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "tests/sim/report.h"
#include "tests/sim/scenario.h"
#include "tests/sim/trial.h"

/* The strides are prime, so as not to fall in step with the plugin's loops. */
#if defined(__SANITIZE_THREAD__) /* which is slow, and has more than one thread to watch only at \
				    the end */
enum { SUITE_SEEDS = 100, CALL_STRIDE = 0, CROWD = 0, SLOWDOWNS = 1, THOROUGH = false };
enum { INCASTS = 1, THREADED_RUNS = 4 };
#elif defined(__SANITIZE_ADDRESS__)
enum { SUITE_SEEDS = 800, CALL_STRIDE = 17, CROWD = 100, SLOWDOWNS = 5, THOROUGH = false };
enum { INCASTS = 2, THREADED_RUNS = 1 };
#else
enum { SUITE_SEEDS = 5000, CALL_STRIDE = 1, CROWD = 1000, SLOWDOWNS = 60, THOROUGH = true };
enum { INCASTS = 20, THREADED_RUNS = 1 };
#endif

enum { LEAKING_SEEDS = 200, REPLAYED_SEEDS = 10, SHORT_LIFE_SEEDS = 50 };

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

static bool all_counters_crossed(void)
{
	uint64_t all = 0;

	for (unsigned i = 0; i < BOUNDARY_COUNT; i++)
		all |= UINT64_C(1) << boundary_bits[i];
	for (unsigned counter = 0; counter < ORIGIN_COUNTER_COUNT; counter++) {
		if (report->crossed[counter] != all) {
			printf("the count of %s has not crossed each boundary\n",
			       origin_counter_name(counter));
			return false;
		}
	}
	printf("every counter has crossed every boundary\n");
	return true;
}

static bool seeds_replay(void)
{
	for (uint64_t seed = 2; seed < 2 + REPLAYED_SEEDS; seed++) {
		seeds_pass_quietly(seed - 1, seed + 1);

		uint64_t in_series = report->digest;

		if (!seeds_pass_quietly(seed, seed + 1) || report->digest != in_series) {
			printf("seed %" PRIu64 " goes differently when it is run alone\n", seed);
			return false;
		}
	}
	printf("a seed goes the same alone as in a series\n");
	return true;
}

static bool broken_revocation_is_caught(void)
{
	chosen_personality = NULL;
	revocation_leaks = true;
	if (seeds_pass_quietly(1, 1 + LEAKING_SEEDS) || report->broken != INVARIANT_LATE_WRITE) {
		printf("with revocation broken, no late write was found in %d seeds\n",
		       LEAKING_SEEDS);
		return false;
	}
	printf("with revocation broken, as it should be, ");
	print_failure();
	return true;
}

static bool each_call_may_fail(const struct personality *kind)
{
	chosen_personality = kind;
	for (uint64_t seed = 1; seed <= SHORT_LIFE_SEEDS; seed++) {
		if (short_life_fails_over(seed))
			return failed_calls_pass(seed, CALL_STRIDE);
	}
	printf("no short life on %s passes and has a failover and a revocation\n", kind->name);
	return false;
}

static bool each_call_may_fail_on_each_provider(void)
{
	bool passed = true;

	for (unsigned i = 0; CALL_STRIDE && i < PERSONALITY_COUNT; i++)
		passed &= each_call_may_fail(&personalities[i]);
	return passed;
}

/* Processor time is printed too, but it is no matter for a test. */
static bool peers_cost_alike(void)
{
	static const enum cost judged[] = {COST_BYTES, COST_MESSAGES, COST_PROBES};
	uint64_t of_a_tenth[COST_COUNT];

	chosen_personality = &personalities[0];
	if (!crowd_passes(1, CROWD / 10))
		return false;
	memcpy(of_a_tenth, report->total_costs, sizeof(of_a_tenth));
	if (!crowd_passes(1, CROWD))
		return false;
	for (size_t i = 0; i < COUNT_OF(judged); i++) {
		if (report->total_costs[judged[i]] > 15 * of_a_tenth[judged[i]]) {
			printf("in ten times the crowd, a peer costs half as much again or more\n");
			return false;
		}
	}
	return true;
}

static bool slowdowns_pass_on_any_provider(void)
{
	chosen_personality = NULL;
	return slowdowns_pass(1, SLOWDOWNS);
}

/* The drops and the back-off are TCP's. */
static bool incasts_pass_on_tcp(void)
{
	chosen_personality = &personalities[0];
	return incasts_pass(1, INCASTS);
}

static bool threads_pass_on_each_provider(void)
{
	bool passed = true;

	for (unsigned i = 0; i < THREADED_RUNS; i++) {
		chosen_personality = &personalities[i % PERSONALITY_COUNT];
		passed &= threads_pass(1 + i, 1);
	}
	return passed;
}

bool suite_passes(void)
{
	return seeds_pass(1, SUITE_SEEDS) && (!THOROUGH || all_counters_crossed()) &&
	       seeds_replay() && each_call_may_fail_on_each_provider() &&
	       (!CROWD || peers_cost_alike()) && slowdowns_pass_on_any_provider() &&
	       incasts_pass_on_tcp() && threads_pass_on_each_provider() && all_was_exercised() &&
	       broken_revocation_is_caught();
}
