#include "tests/sim/threads.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "plugin/runtime/registry.h"
#include "tests/sim/audit.h"
#include "tests/sim/caller/life.h"
#include "tests/sim/caller/program.h"
#include "tests/sim/provider/provider.h"
#include "tests/sim/run.h"
#include "tests/sim/serial.h"
#include "tests/sim/timer.h"

/* Virtual time passes in these steps, a few times as fast as real time. */
#define STEP	 (500 * NS_PER_US)
#define CALM_FOR (400 * NS_PER_MS)
/* Long enough for a failover. */
#define OUTAGE (1200 * NS_PER_MS)

/* The ledger has room for this many lives. */
enum { DRIVERS = 4, LIVES_EACH = 300, STEP_PAUSE_US = 100, OUTAGES = 2 };

/* Relaxed, so that they order nothing of the plugin's. */
static atomic_bool ending;
static atomic_uint drivers_running;

static void *drive(void *unused)
{
	for (unsigned i = 0; i < LIVES_EACH && !atomic_load_explicit(&ending, memory_order_relaxed);
	     i++)
		life_play();
	atomic_fetch_sub_explicit(&drivers_running, 1, memory_order_relaxed);
	return unused;
}

static void step(int64_t time)
{
	usleep(STEP_PAUSE_US);

	SERIALIZE();
	world_pass(time);
}

static void pass(int64_t time)
{
	for (int64_t passed = 0; passed < time; passed += STEP)
		step(STEP);
}

/* It strikes only the second rail, so a path always lives. Returns the NIC. */
static struct adapter *begin_outage(void)
{
	SERIALIZE();
	struct adapter *adapter = &network.adapters[draw_below(2)][1];

	tell("%s: an outage BEGINS", adapter->name);
	if (one_in(2))
		flows_reset(adapter);
	if (one_in(2))
		adapter->defects[DEFECT_LINK_DOWN] = 1;
	else
		adapter->defects[DEFECT_DROP_IN] = adapter->defects[DEFECT_DROP_OUT] = 1;
	return adapter;
}

static void end_outage(struct adapter *adapter)
{
	SERIALIZE();
	tell("%s: the outage ENDS", adapter->name);
	memset(adapter->defects, 0, sizeof(adapter->defects));
	flows_nudge();
}

static void play_outages(void)
{
	for (unsigned i = 0; i < OUTAGES; i++) {
		pass(CALM_FOR);

		struct adapter *adapter = begin_outage();

		pass(OUTAGE);
		end_outage(adapter);
	}
}

static void await_drivers(const pthread_t *drivers)
{
	atomic_store_explicit(&ending, true, memory_order_relaxed);
	for (int64_t waited = 0; atomic_load_explicit(&drivers_running, memory_order_relaxed);
	     waited += STEP) {
		require(waited < 2 * PLUGIN_TIMEOUT, INVARIANT_PROGRESS,
			"a communicator's work never ends");
		step(STEP);
	}
	for (unsigned i = 0; i < DRIVERS; i++)
		pthread_join(drivers[i], NULL);
}

/* A worker that owes acks to one that has gone stays for the whole timeout. */
static void await_workers(void)
{
	for (int64_t waited = 0; !registry_empty(); waited += 100 * STEP) {
		require(waited < 100 * PLUGIN_TIMEOUT, INVARIANT_LEAK, "a worker never ends");
		step(100 * STEP);
	}
	timer_stop();
}

void threads_run(uint64_t seed)
{
	pthread_t drivers[DRIVERS];

	run_begin(seed, FORM_THREADS);
	program_set_needed_variables(false);
	ending = false;
	drivers_running = DRIVERS;
	for (unsigned i = 0; i < DRIVERS; i++)
		require(!pthread_create(&drivers[i], NULL, drive, NULL), INVARIANT_PROGRESS,
			"a thread does not start");
	play_outages();
	await_drivers(drivers);
	await_workers();
	audit_blame();
	run_end();
}
