#include "tests/sim/faults.h"

#include "plugin/util/list.h"
#include "tests/sim/caller/link.h"
#include "tests/sim/provider/provider.h"
#include "tests/sim/report.h"

/* So all that heals has healed long before PLUGIN_TIMEOUT. */
#define STRIKES_END    (10 * NS_PER_S)
#define OUTAGE_LONGEST (8 * NS_PER_S)

/* Long enough for a failover and its revocation, and short enough for a failback to follow. */
#define PLANNED_OUTAGE (1500 * NS_PER_MS)

#define BIT(n) (1U << (n))

enum { STRIKES_MOST = 8, FLAPS_MOST = 8 };

/* Defects that come and go on one NIC. */
struct outage {
	struct alarm alarm;
	struct adapter *adapter;
	const char *name;
	unsigned defects;
	bool active;
	int64_t lasts;	  /* NEVER for one that does not heal */
	unsigned changes; /* still to come */
};

struct fault {
	const char *name;
	void (*strike)(const struct fault *fault, struct adapter *adapter);
	unsigned odds; /* that a run has faults of this kind */
	unsigned defects;
};

static struct {
	bool spares_lifelines; /* and so the others may stay dead */
	unsigned kinds;	       /* a bit for each of `catalog` */
	bool armed;	       /* or else not until the first write */
	unsigned message_odds, write_odds;
	unsigned strikes_left;
	bool struck;
	bool harmed_rails;
	bool black_hole;
	int64_t settled_at;
	struct outage outages[(STRIKES_MOST + HOSTS_MAX) * RAILS_MAX];
	unsigned outage_count;
} plan;

static struct adapter *any_adapter(void)
{
	unsigned host = draw_below(scenario.hosts);

	return &network.adapters[host][draw_below(network.rails[host])];
}

static void unsettle(int64_t duration)
{
	plan.settled_at = MAX(plan.settled_at, world.now + duration);
}

static void toggle_outage(struct alarm *alarm)
{
	struct outage *outage = owner_of(alarm, struct outage, alarm);

	outage->active = !outage->active;
	tell("%s: %s %s", outage->adapter->name, outage->name, outage->active ? "BEGINS" : "ENDS");
	for (unsigned defect = 0; defect < DEFECT_COUNT; defect++) {
		if (outage->defects & BIT(defect))
			outage->adapter->defects[defect] += outage->active ? 1 : -1U;
	}
	if (!outage->active)
		flows_nudge();
	if (--outage->changes)
		alarm_set(alarm, outage->lasts);
}

static void add_outage(const struct fault *fault, struct adapter *adapter, int64_t lasts,
		       unsigned times)
{
	struct outage *outage = &plan.outages[plan.outage_count++];

	*outage = (struct outage){
		.alarm.ring = toggle_outage,
		.adapter = adapter,
		.name = fault->name,
		.defects = fault->defects,
		.lasts = lasts,
		.changes = lasts == NEVER ? 1 : 2 * times,
	};
	plan.harmed_rails = true;
	unsettle(lasts == NEVER ? 0 : (2 * times - 1) * lasts);
	toggle_outage(&outage->alarm);
}

static int64_t draw_outage(void)
{
	return draw_scale(one_in(4) ? 100 * NS_PER_US : 50 * NS_PER_MS, OUTAGE_LONGEST);
}

static void cut_rail(const struct fault *fault, struct adapter *adapter)
{
	unsigned times = one_in(4) ? 2 + draw_below(FLAPS_MOST - 1) : 1;

	if (plan.spares_lifelines && adapter->lifeline)
		adapter = any_adapter();
	if (plan.spares_lifelines && adapter->lifeline)
		return;
	add_outage(fault, adapter,
		   plan.spares_lifelines && one_in(2) ? NEVER : draw_outage() / (2 * times - 1),
		   times);
}

static void cut_host_for(const struct fault *fault, unsigned host, int64_t lasts)
{
	for (unsigned rail = 0; rail < network.rails[host]; rail++)
		add_outage(fault, &network.adapters[host][rail], lasts, 1);
}

static void cut_host(const struct fault *fault, struct adapter *adapter)
{
	if (!plan.spares_lifelines)
		cut_host_for(fault, adapter->host, draw_outage());
}

/* A rail that fails to open stays shut, unless it is the only one: then the caller tries again. */
static void upset_provider(const struct fault *fault, struct adapter *adapter)
{
	if (!adapter->lifeline || adapter->in_service || network.rails[adapter->host] == 1)
		add_outage(fault, adapter, draw_scale(NS_PER_MS, NS_PER_S), 1);
}

static void reset_connections(const struct fault *fault, struct adapter *adapter)
{
	tell("%s: %s", adapter->name, fault->name);
	plan.harmed_rails = true;
	flows_reset(adapter);
}

/* A killed peer shows just this, until its host refuses a dial. */
static void reset_and_cut_host(const struct fault *fault, struct adapter *adapter)
{
	for (unsigned rail = 0; rail < network.rails[adapter->host]; rail++)
		reset_connections(fault, &network.adapters[adapter->host][rail]);
	cut_host(fault, adapter);
}

static void keep_away(const struct fault *fault, unsigned host, int64_t *until)
{
	int64_t lasts = draw_outage() / 2;

	tell("h%u: %s for %.6f s", host, fault->name, to_seconds(lasts));
	*until = MAX(*until, world.now + lasts);
	unsettle(lasts);
}

static void quieten_caller(const struct fault *fault, struct adapter *adapter)
{
	keep_away(fault, adapter->host, &hosts[adapter->host].quiet_until);
}

static void pause_host(const struct fault *fault, struct adapter *adapter)
{
	keep_away(fault, adapter->host, &hosts[adapter->host].paused_until);
}

static void abort_connection(const struct fault *fault, struct adapter *adapter)
{
	(void)fault;
	if (hosts[adapter->host].ranks[0].context)
		links_abort_one(&hosts[adapter->host]);
}

static void finalize_rank(const struct fault *fault, struct adapter *adapter)
{
	unsigned comm = draw_below(scenario.comms);

	tell("h%u: %s for communicator %u", adapter->host, fault->name, comm);
	hosts[adapter->host].ranks[comm].must_finalize = true;
}

/* Its communicators are finalized only to free them: nothing that it sends gets out. */
void faults_kill(unsigned host)
{
	tell("h%u: the process is killed", host);
	for (unsigned rail = 0; rail < network.rails[host]; rail++)
		network.adapters[host][rail].dead = true;
	flows_note_kill();
	hosts[host].doomed = hosts[host].killed = plan.struck = true;
	unsettle(0);
}

static void kill_host(const struct fault *fault, struct adapter *adapter)
{
	(void)fault;
	faults_kill(adapter->host);
}

static void starve_host(const struct fault *fault, struct adapter *adapter)
{
	tell("h%u: %s", adapter->host, fault->name);
	hosts[adapter->host].doomed = hosts[adapter->host].lacks_memory = true;
	hosts[adapter->host].starved = true;
	plan.harmed_rails = true;
}

static void lose_host(const struct fault *fault, struct adapter *adapter)
{
	hosts[adapter->host].doomed = true;
	cut_host_for(fault, adapter->host, NEVER);
}

/* Small probes still pass, so the peer never falls silent. */
static void open_black_hole(const struct fault *fault, struct adapter *adapter)
{
	plan.black_hole = true;
	lose_host(fault, adapter);
}

#define SMALL_MTU_BOTH (BIT(DEFECT_SMALL_MTU_IN) | BIT(DEFECT_SMALL_MTU_OUT))
#define DROP_BOTH      (BIT(DEFECT_DROP_IN) | BIT(DEFECT_DROP_OUT))

static const struct fault catalog[] = {
	{"failing calls", upset_provider, 5, BIT(DEFECT_FAILING_CALLS)},
	{"silent drop", cut_rail, 2, DROP_BOTH},
	{"drop of what comes in", cut_rail, 4, BIT(DEFECT_DROP_IN)},
	{"drop of what goes out", cut_rail, 4, BIT(DEFECT_DROP_OUT)},
	{"link down", cut_rail, 5, BIT(DEFECT_LINK_DOWN)},
	{"MTU black hole", cut_rail, 8, SMALL_MTU_BOTH},
	{"drop on every rail", cut_host, 8, DROP_BOTH},
	{"false failures", upset_provider, 6, BIT(DEFECT_FALSE_FAILURES)},
	{"connections are reset", reset_connections, 6, 0},
	{"reset, and drop on every rail", reset_and_cut_host, 8, DROP_BOTH},
	{"the caller goes quiet", quieten_caller, 4, 0},
	{"the process is paused", pause_host, 3, 0},
	{"abort", abort_connection, 4, 0},
	{"finalize comes early", finalize_rank, 12, 0},
	{"memory runs short", starve_host, 32, 0},
	{"the process is killed", kill_host, 32, 0},
	{"drop on every rail, for good", lose_host, 128, DROP_BOTH},
	{"MTU black hole on every rail, for good", open_black_hole, 128, SMALL_MTU_BOTH},
	{"MTU black hole inward, for good", open_black_hole, 128, BIT(DEFECT_SMALL_MTU_IN)},
	{"MTU black hole outward, for good", open_black_hole, 128, BIT(DEFECT_SMALL_MTU_OUT)},
	{"drop of writes, for good", open_black_hole, 128, BIT(DEFECT_DROP_WRITES)},
};

static void strike(struct adapter *adapter)
{
	unsigned kind;

	do
		kind = draw_below(COUNT_OF(catalog));
	while (!(plan.kinds & BIT(kind)));
	plan.strikes_left--;
	plan.struck = true;
	report->tallies[TALLY_FAULTS]++;
	unsettle(0);
	catalog[kind].strike(&catalog[kind], adapter);
}

static bool may_strike(void)
{
	return plan.strikes_left && world.now - world.began < STRIKES_END;
}

void faults_provoke(unsigned host)
{
	if (may_strike())
		strike(&network.adapters[host][draw_below(network.rails[host])]);
}

void faults_begin(void)
{
	plan.spares_lifelines = !one_in(3);
	plan.kinds = plan.outage_count = 0;
	for (unsigned kind = 0; kind < COUNT_OF(catalog); kind++)
		plan.kinds |= one_in(catalog[kind].odds) ? BIT(kind) : 0;
	plan.armed = one_in(3);
	plan.message_odds = (unsigned)draw_scale(8, 512);
	plan.write_odds = (unsigned)draw_scale(2, 32);
	plan.strikes_left =
		plan.kinds && scenario.form == FORM_RANDOM ? 1 + draw_below(STRIKES_MOST) : 0;
	report->calls = 0;
	plan.struck = plan.black_hole = false;
	plan.harmed_rails = scenario.form == FORM_THREADS; /* which brings its own outages */
	plan.settled_at = world.now;
	tell("lifelines are %s", plan.spares_lifelines ? "spared" : "not spared, and all heals");
	while (plan.armed && plan.strikes_left && one_in(2))
		strike(any_adapter());
}

void faults_end(void)
{
	for (unsigned i = 0; i < plan.outage_count; i++)
		alarm_cancel(&plan.outages[i].alarm);
}

void faults_note_traffic(struct adapter *from, struct adapter *to, bool write)
{
	static const struct fault planned = {"the planned drop", .defects = DROP_BOTH};

	/* The other rail has stripes on their way just then. */
	if (scenario.form == FORM_SHORT_LIFE && write && !plan.outage_count) {
		plan.struck = true;
		add_outage(&planned, &network.adapters[to->host][!to->rail], PLANNED_OUTAGE, 1);
	}
	plan.armed |= write;
	if (plan.armed && may_strike() && one_in(write ? plan.write_odds : plan.message_odds))
		strike(one_in(4) ? any_adapter() : one_in(2) ? from : to);
}

static bool take(bool allocates)
{
	if (report->calls < CALLS_LISTED)
		report->allocates[report->calls] = allocates;
	if (++report->calls != report->failing_call)
		return false;
	plan.struck = plan.harmed_rails = true;
	unsettle(0);
	return true;
}

bool faults_take_call(void)
{
	return take(false);
}

bool faults_take_allocation(void)
{
	if (!take(true))
		return false;
	for (struct host *host = hosts; host < hosts + scenario.hosts; host++) {
		if (calling_host == host->index || calling_host == NO_HOST)
			host->doomed = host->lacks_memory = true;
	}
	return true;
}

int64_t faults_settled_at(void)
{
	return plan.settled_at;
}

bool faults_struck(void)
{
	return plan.struck;
}

bool faults_left_black_hole(void)
{
	return plan.black_hole;
}

bool faults_harmed_rails(void)
{
	return plan.harmed_rails;
}
