#include "tests/sim/stand_ins.h"

#include "plugin/rail/route.h"
#include "plugin/runtime/timer.h"
#include "plugin/transport/ofi/efa.h"
#include "plugin/transport/ofi/startup.h"
#include "plugin/util/random.h"
#include "tests/sim/caller/host.h"
#include "tests/sim/faults.h"
#include "tests/sim/report.h"

/* Time passes within a call too, so that no two readings are alike. */
#define READING_TAKES INT64_C(40)
/* A call that reads the clock this often is waiting for something, unless it serves a crowd. */
#define READINGS_MOST 50000

int64_t clock_precise(void)
{
	require(world.now - world.rang_at < READINGS_MOST * READING_TAKES ||
			scenario.form == FORM_CROWD,
		INVARIANT_PROGRESS, "a call spins instead of returning");
	return world.now += READING_TAKES;
}

int64_t clock_coarse(void)
{
	return world.now - world.now % scenario.coarse_tick;
}

int64_t clock_wall(void)
{
	return world.now;
}

uint64_t random_id(void)
{
	return draw() | 1;
}

static int64_t (*plugin_tick)(void);

static void ring_timer(struct alarm *alarm)
{
	hosts_hide_paused();

	int64_t pause = plugin_tick();

	if (pause != NEVER)
		alarm_set(alarm, pause ? pause + draw_between(0, scenario.timer_lateness)
				       : scenario.timer_haste);
}

static struct alarm timer = {.ring = ring_timer};

bool timer_start(int64_t (*tick)(void))
{
	if (!plugin_tick && faults_take_allocation()) {
		tell("the timer's thread does not start");
		report->tallies[TALLY_FAILED_CALLS]++;
		return false;
	}
	if (!plugin_tick)
		alarm_set(&timer, 0);
	plugin_tick = tick;
	return true;
}

void timer_stop(void)
{
	plugin_tick = NULL;
	alarm_cancel(&timer);
}

void timer_disown(void)
{
	timer_stop();
}

void timer_wake(void)
{
	if (plugin_tick)
		alarm_hasten(&timer, 0);
}

bool timer_is_set(void)
{
	return timer.place;
}

struct route route_lookup(const struct nic *nic, const struct address *from,
			  const struct address *to)
{
	if (!nic_can_address(nic, to))
		return (struct route){.kind = ROUTE_NONE};
	if (!scenario.tcp)
		return (struct route){.kind = ROUTE_DIRECT};

	const struct adapter *own = adapter_at(from->bytes);
	const struct adapter *way = network_route(own, adapter_at(to->bytes));

	return (struct route){.kind = !way ? ROUTE_NONE : way == own ? ROUTE_DIRECT : ROUTE_DETOUR};
}

/* Of EFA, only what changes the protocol is simulated. */
void efa_assess(struct nic_list *list)
{
	for (unsigned i = 0; i < list->count; i++)
		list->nics[i].quirks.must_know_writer = scenario.kind->direct;
}

int efa_set_options(const struct nic *nic, struct fid_ep *ep)
{
	(void)nic, (void)ep;
	return 0;
}

void libfabric_start(void)
{
}
