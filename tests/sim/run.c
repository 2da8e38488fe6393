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
#include "tests/sim/stand_ins.h"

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

void run_seed(uint64_t seed)
{
	report->seed = seed;
	world_begin(seed);
	ledger_begin();
	scenario_draw();
	network_draw();
	hosts_draw();
	faults_begin();
	hosts_init();
	links_draw();

	/* The list of NICs is kept until the next first init, and all else has to go. */
	long kept = heap_blocks - (long)scenario.hosts;
	int descriptor = lowest_free_descriptor();

	while (!hosts_finalized() && alarms_ring_next())
		continue;
	await_lingerers();
	faults_end();
	flows_clear();
	while (alarms_ring_next())
		continue;

	ledger_audit();
	audit_counters();
	require(heap_blocks == kept, INVARIANT_LEAK, "%ld blocks of memory", heap_blocks - kept);
	require(lowest_free_descriptor() == descriptor, INVARIANT_LEAK, "a file descriptor");
	report->digest = world.digest;
	report->virtual_ms += (world.now - world.began) / NS_PER_MS;
}
