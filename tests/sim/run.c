#include "tests/sim/run.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/sim/audit.h"
#include "tests/sim/caller/link.h"
#include "tests/sim/faults.h"
#include "tests/sim/heap.h"
#include "tests/sim/ledger.h"
#include "tests/sim/provider/provider.h"
#include "tests/sim/report.h"
#include "tests/sim/timer.h"

/* A finalized communicator stays until it has delivered what it owes, or its peer's time is up. */
static void await_lingerers(void)
{
	int64_t deadline = world.now + PLUGIN_TIMEOUT + NS_PER_S;

	while (timer_is_set() && alarms_ring_next())
		require(world.now < deadline, INVARIANT_LEAK, "a communicator never ends");
}

static int lowest_free_descriptor(void)
{
	int fd = eventfd(0, 0);

	close(fd);
	return fd;
}

static int descriptor_before;

void run_begin(uint64_t seed, enum form form)
{
	report->seed = seed;
	report->form = form;
	descriptor_before = lowest_free_descriptor();
	world_begin(seed);
	ledger_begin();
	scenario_draw(form);
	network_draw();
	hosts_draw();
	faults_begin();
	program_begin();
}

static void settle_down(void)
{
	await_lingerers();
	faults_end();
	flows_clear();
	while (alarms_ring_next())
		continue;
}

void run_end(void)
{
	settle_down();
	ledger_audit();
	program_end();
	require(!heap_blocks, INVARIANT_LEAK, "%ld blocks of memory", heap_blocks);
	require(lowest_free_descriptor() == descriptor_before, INVARIANT_LEAK, "a file descriptor");
	report->digest = world.digest;
	report->virtual_ms += (world.now - world.began) / NS_PER_MS;
}

void run_seed(uint64_t seed, enum form form)
{
	run_begin(seed, form);
	hosts_init();
	links_draw();
	while (!hosts_finalized() && alarms_ring_next())
		continue;
	settle_down();
	audit_counters();
	run_end();
}
