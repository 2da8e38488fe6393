#include "tests/sim/scenario.h"

#include <rdma/fabric.h>

#include "nccl_abi.h"
#include "tests/sim/report.h"

#define ONE_OF(type, ...) ((type[]){__VA_ARGS__}[draw_below(COUNT_OF(((type[]){__VA_ARGS__})))])

struct scenario scenario;
const struct personality *chosen_personality;
bool revocation_leaks;
const unsigned boundary_bits[BOUNDARY_COUNT] = {16, 31, 32};

/* A write that outlasts its endpoint is looked up in its NIC's domain, so there must be only one.
 */
static void draw_sharing(void)
{
	bool shares = one_in(2) && scenario.form == FORM_RANDOM && !revocation_leaks;

	scenario.comms = shares ? 2 + draw_below(COMMS_MAX - 1) : 1;
	scenario.workers = 1 + draw_below(2);
}

static void draw_hardware(void)
{
	/* TCP comes first, and has the most ways to fail. */
	const struct personality *kind =
		&personalities[one_in(4) ? 0 : draw_below(PERSONALITY_COUNT)];

	scenario.kind = kind = chosen_personality ? chosen_personality : kind;
	scenario.library = one_in(3) ? kind->oldest_library : FI_VERSION(2, 6);
	scenario.tcp = kind->family == FAMILY_TCP;
	scenario.demands_receives = one_in(2);
	scenario.hmem = !scenario.tcp && !one_in(6);
	scenario.gpudirect = !one_in(6);
	scenario.dmabuf = !one_in(4);
	scenario.needs_flush = !one_in(4);
	scenario.traffic_class = one_in(4) ? (int)draw_below(256) : NCCL_TRAFFIC_CLASS_UNSET;
}

/* The plugin may rely on no order, so now and then even the promised ones are broken. */
static void draw_habits(void)
{
	bool shuffles = one_in(4);

	scenario.reorders_sends = shuffles || !scenario.kind->orders_sends;
	scenario.reorders_writes = shuffles || !scenario.kind->orders_writes;
	scenario.silent_cancel = one_in(3);
	scenario.early_odds = ONE_OF(unsigned, 0, 1, 2, 8);
	scenario.again_odds = ONE_OF(unsigned, 0, 0, 4, 30);
	scenario.straggler_odds = ONE_OF(unsigned, 0, 3, 30);
	scenario.completion_lag = draw_scale(NS_PER_US, 2 * NS_PER_MS);
	scenario.first_retry = scenario.tcp ? 200 * NS_PER_MS : draw_scale(NS_PER_MS, NS_PER_S / 8);
	scenario.give_up_after =
		scenario.tcp || one_in(2) ? NEVER : draw_scale(20 * NS_PER_MS, 3 * NS_PER_S);
	scenario.wedged_for = !scenario.tcp && one_in(4) ? 60 * NS_PER_S : 0;
}

/* With every feature on, so that one run makes all the calls that its provider can. */
static void equip_fully(void)
{
	scenario.hosts = scenario.form == FORM_INCAST ? HOSTS_MAX : 2;
	scenario.library = FI_VERSION(2, 6);
	scenario.hmem = !scenario.tcp;
	scenario.gpudirect = scenario.dmabuf = scenario.needs_flush = true;
	scenario.demands_receives = true;
	scenario.again_odds = 0;
}

/* So that costs can be compared, and a fuzzer's input does not drown in noise. */
static void calm_down(void)
{
	scenario.topology = scenario.tcp ? TOPOLOGY_UNROUTED : TOPOLOGY_FLAT;
	scenario.latency = scenario.completion_lag = 10 * NS_PER_US;
	scenario.coarse_tick = scenario.timer_haste = scenario.timer_lateness = NS_PER_MS;
	scenario.reorders_sends = !scenario.kind->orders_sends;
	scenario.reorders_writes = !scenario.kind->orders_writes;
	scenario.early_odds = 1;
	scenario.straggler_odds = 0;
	scenario.give_up_after = NEVER;
}

static void draw_standbys(void)
{
	scenario.own_rails = RAILS_MAX;
	if (scenario.form != FORM_RANDOM)
		return;
	scenario.own_rails = ONE_OF(unsigned, 1, 1, 2, RAILS_MAX, RAILS_MAX, RAILS_MAX);
	scenario.late_link_at = one_in(5) ? world.now + draw_scale(NS_PER_MS, NS_PER_S) : 0;
	scenario.proofs_end_at = world.now + draw_scale(NS_PER_US, NS_PER_S);
	tell("up to %u rails of a host are its own%s", scenario.own_rails,
	     scenario.late_link_at ? ", and some links come up late" : "");
}

static void draw_origins(void)
{
	origins.bits = one_in(4) ? 0 : boundary_bits[draw_below(BOUNDARY_COUNT)];
	origins.lead = (unsigned)draw_scale(1, 32);
	if (origins.bits)
		tell("counters start up to %u below 2^%u", origins.lead, origins.bits);
}

static void describe(void)
{
	static const char *const topologies[] = {"flat", "isolated", "unrouted", "detoured"};

	tell("%u hosts, %s network, latency %.6f s", scenario.hosts, topologies[scenario.topology],
	     to_seconds(scenario.latency));
	tell("%u communicators on up to %u workers a host", scenario.comms, scenario.workers);
	tell("provider %s of libfabric %u.%u%s%s%s%s%s", scenario.kind->name,
	     FI_MAJOR(scenario.library), FI_MINOR(scenario.library),
	     scenario.hmem && scenario.gpudirect ? ", GPUs" : "",
	     scenario.reorders_sends ? ", reorders sends" : "",
	     scenario.reorders_writes ? ", reorders writes" : "",
	     scenario.silent_cancel ? ", cancels silently" : "",
	     scenario.wedged_for ? ", wedges" : "");
	tell("odds of an early completion %u, of EAGAIN %u, of a straggler %u (0 is never)",
	     scenario.early_odds, scenario.again_odds, scenario.straggler_odds);
	if (scenario.give_up_after != NEVER)
		tell("a stalled connection fails after %.3f s", to_seconds(scenario.give_up_after));
}

void scenario_draw(enum form form)
{
	scenario = (struct scenario){.form = form, .timer_haste = 20 * NS_PER_US};
	scenario.hosts = ONE_OF(unsigned, 2, 2, 3, 3, HOSTS_MAX);
	draw_sharing();
	draw_hardware();
	/* Only IP has routes. */
	scenario.topology = draw_below(scenario.tcp ? TOPOLOGY_COUNT : TOPOLOGY_UNROUTED);
	scenario.latency = draw_scale(2 * NS_PER_US, NS_PER_MS);
	scenario.coarse_tick = ONE_OF(int64_t, 1, 4, 4, 10) * NS_PER_MS;
	scenario.timer_lateness = draw_scale(500 * NS_PER_US, 8 * NS_PER_MS);
	draw_habits();
	if (form != FORM_RANDOM)
		equip_fully();
	if (form != FORM_RANDOM && form != FORM_SHORT_LIFE)
		calm_down();
	describe();
	draw_standbys();
	draw_origins();
}
