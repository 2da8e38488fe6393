#include "tests/sim/scenario.h"

#include "tests/sim/report.h"

#define ONE_OF(type, ...) ((type[]){__VA_ARGS__}[draw_below(COUNT_OF(((type[]){__VA_ARGS__})))])

struct scenario scenario;
bool fence_leaks;

static void draw_provider(void)
{
	scenario.dials = scenario.tcp || one_in(2);
	scenario.reorders = one_in(scenario.tcp ? 4 : 2);
	scenario.rdma_memory = !scenario.tcp || one_in(4);
	scenario.silent_cancel = one_in(3);
	scenario.inject_bytes = ONE_OF(size_t, 0, 64, 128, 4096);
	scenario.early_odds = ONE_OF(unsigned, 0, 1, 2, 8);
	scenario.again_odds = ONE_OF(unsigned, 0, 0, 4, 30);
	scenario.straggler_odds = ONE_OF(unsigned, 0, 3, 30);
	scenario.completion_lag = draw_scale(NS_PER_US, 2 * NS_PER_MS);
	scenario.first_retry = scenario.tcp ? 200 * NS_PER_MS : draw_scale(NS_PER_MS, NS_PER_S / 8);
	scenario.give_up_after =
		scenario.tcp || one_in(2) ? NEVER : draw_scale(20 * NS_PER_MS, 3 * NS_PER_S);
	scenario.wedged_for = !scenario.tcp && one_in(4) ? 60 * NS_PER_S : 0;
}

static void describe(void)
{
	static const char *const topologies[] = {"flat", "isolated", "unrouted", "detoured"};

	tell("%u hosts, %s network, latency %.6f s, provider %s%s%s%s%s", scenario.hosts,
	     topologies[scenario.topology], seconds(scenario.latency), scenario.tcp ? "tcp" : "efa",
	     scenario.dials ? ", dials" : "", scenario.reorders ? ", reorders" : "",
	     scenario.silent_cancel ? ", cancels silently" : "",
	     scenario.wedged_for ? ", wedges" : "");
	tell("odds of an early completion %u, of EAGAIN %u, of a straggler %u (0 is never)",
	     scenario.early_odds, scenario.again_odds, scenario.straggler_odds);
	if (scenario.give_up_after != NEVER)
		tell("a stalled connection fails after %.3f s", seconds(scenario.give_up_after));
}

void scenario_draw(void)
{
	scenario = (struct scenario){0};
	scenario.hosts = ONE_OF(unsigned, 2, 2, 3, 3, HOSTS_MAX);
	scenario.tcp = !one_in(3);
	/* Only IP has routes. */
	scenario.topology = draw_below(scenario.tcp ? TOPOLOGY_COUNT : TOPOLOGY_UNROUTED);
	scenario.latency = draw_scale(2 * NS_PER_US, NS_PER_MS);
	scenario.coarse_tick = ONE_OF(int64_t, 1, 4, 4, 10) * NS_PER_MS;
	scenario.timer_lateness = draw_scale(500 * NS_PER_US, 8 * NS_PER_MS);
	draw_provider();
	describe();
}
