#include "tests/sim/crowd.h"

#include <stdlib.h>
#include <time.h>

#include "plugin/runtime/progress.h"
#include "tests/sim/audit.h"
#include "tests/sim/caller/host.h"
#include "tests/sim/caller/plain.h"
#include "tests/sim/heap.h"
#include "tests/sim/network.h"
#include "tests/sim/run.h"

/* Whatever the size of the crowd, so that a caller polls each connection equally often. */
#define ROUND	      (2 * NS_PER_MS)
#define REST	      (2 * NS_PER_S)
#define PHASE_LONGEST (12 * NS_PER_S)
/* Traffic leaves a dead path before the probes have shown it to be down. */
#define VERDICT_WITHIN (700 * NS_PER_MS)

enum { CENTRE, OUTSKIRTS };

/* One eager, and one of two stripes. */
static const size_t message_sizes[] = {1000, 72 * KIB};

/* Half the peers send to the centre, and it sends to the others. */
static struct plain_end at_centre[CROWD_MAX], at_peer[CROWD_MAX];
static unsigned peer_count;
static struct rank *const centre = hosts[CENTRE].ranks;
static uint64_t *costs; /* of the present phase */

static int64_t processor_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static struct worker *centre_worker(void)
{
	return worker_of(centre->context, CENTRE);
}

static void read_meters(uint64_t meters[COST_COUNT])
{
	memset(meters, 0, COST_COUNT * sizeof(*meters));
	for (unsigned i = 0; i < peer_count; i++)
		meters[COST_CALLS] += at_centre[i].calls;
	for (unsigned rail = 0; rail < network.rails[CENTRE]; rail++) {
		const struct rail_counters *counters = centre_worker()->rails[rail].counters;

		meters[COST_MESSAGES] += network.adapters[CENTRE][rail].messages_sent;
		meters[COST_FAILOVERS] += counters->failovers;
		meters[COST_REVOCATIONS] += counters->fences;
		for (unsigned result = 0; result < PROBE_RESULT_COUNT; result++)
			meters[COST_PROBES] += counters->probes[result];
	}
}

/* Memory and time are the whole process's, so they are booked around the centre's calls. */
static bool as_centre(bool (*calls)(void))
{
	size_t granted = heap_bytes_granted;
	int64_t began = processor_time();

	calling_host = CENTRE;

	bool result = calls();

	calling_host = NO_HOST;
	costs[COST_PROCESSOR_NS] += (uint64_t)(processor_time() - began);
	costs[COST_BYTES] += heap_bytes_granted - granted;
	return result;
}

static bool step_all(struct plain_end *ends)
{
	bool busy = false;

	for (struct plain_end *end = ends; end < ends + peer_count; end++) {
		busy |= plain_step(end);
		require(!end->error, INVARIANT_ERROR, "the connection of peer %td got error %d",
			end - ends, end->error);
	}
	return busy;
}

/* The timer is kept away from the centre, whose share of its time could not be told. */
static bool step_centre(void)
{
	struct worker *worker = centre_worker();
	bool busy = step_all(at_centre);

	lock_take(&worker->lock);
	while (worker_progress(worker, true))
		continue;
	lock_release(&worker->lock);
	return busy;
}

static void run_rounds(int64_t at_least)
{
	int64_t began = world.now;

	for (bool busy = true; busy || world.now - began < at_least;) {
		busy = as_centre(step_centre);
		busy |= step_all(at_peer);
		world_pass(ROUND);
		require(world.now - began < PHASE_LONGEST, INVARIANT_PROGRESS,
			"the crowd stands still");
	}
}

static bool listen_at_centre(void)
{
	for (unsigned i = 0; i < peer_count; i++) {
		if (!at_centre[i].sends)
			plain_listen(&at_centre[i], &at_peer[i]);
	}
	return true;
}

static void connect_all(void)
{
	as_centre(listen_at_centre);
	for (unsigned i = 0; i < peer_count; i++) {
		if (!at_peer[i].sends)
			plain_listen(&at_peer[i], &at_centre[i]);
	}
	run_rounds(0);
}

static void exchange(void)
{
	for (unsigned i = 0; i < peer_count; i++)
		at_peer[i].limit = at_centre[i].limit += 2 * COUNT_OF(message_sizes);
	run_rounds(0);
}

static void rest(void)
{
	run_rounds(REST);
}

static void fail_over(void)
{
	struct adapter *adapter = &network.adapters[CENTRE][0];

	adapter->defects[DEFECT_DROP_IN] = adapter->defects[DEFECT_DROP_OUT] = 1;
	exchange();
	run_rounds(VERDICT_WITHIN);
}

static bool close_at_centre(void)
{
	for (unsigned i = 0; i < peer_count; i++)
		plain_close(&at_centre[i]);
	return true;
}

static void close_all(void)
{
	as_centre(close_at_centre);
	for (unsigned i = 0; i < peer_count; i++)
		plain_close(&at_peer[i]);
	audit_pools(centre);
}

static void run_phase(enum crowd_phase phase)
{
	static void (*const steps[CROWD_PHASE_COUNT])(void) = {connect_all, exchange, rest,
							       fail_over, close_all};
	uint64_t before[COST_COUNT], after[COST_COUNT];
	int64_t began = world.now;

	tell("phase: %s", crowd_phase_name(phase));
	costs = report->costs[phase];
	read_meters(before);
	steps[phase]();
	read_meters(after);
	for (unsigned cost = 0; cost < COST_COUNT; cost++)
		costs[cost] += after[cost] - before[cost];
	costs[COST_VIRTUAL_NS] = (uint64_t)(world.now - began);
}

static void add_buffers(struct plain_end *ends)
{
	for (unsigned i = 0; i < peer_count; i++) {
		for (unsigned n = 0; n < COUNT_OF(message_sizes); n++)
			plain_add_buffer(&ends[i],
					 (struct buffer){.capacity = message_sizes[n],
							 .size = message_sizes[n],
							 .message = i * PLAIN_BUFFERS_MAX + n});
	}
}

static void init_all(void)
{
	char handle[NCCL_HANDLE_BYTES];
	void *listener = NULL;

	centre->host->paused_until = NEVER;
	program_set_needed_variables(false);
	/* Each of the outer communicators is to be a peer of its own. */
	setenv("RAILSCOPE_WORKERS", "1000", 1);
	/* Its first listener opens its rails, which is no peer's cost. */
	require(!program_init(&centre->context, 0) &&
			!PLUGIN.listen(centre->context, CENTRE, handle, &listener) &&
			!PLUGIN.close_listen(listener),
		INVARIANT_ERROR, "the centre does not start");
	for (unsigned i = 0; i < peer_count; i++) {
		at_centre[i] = (struct plain_end){centre->context, CENTRE, .sends = i % 2};
		at_peer[i] = (struct plain_end){.host = OUTSKIRTS, .sends = !at_centre[i].sends};
		require(!program_init(&at_peer[i].context, 1 + i), INVARIANT_ERROR, "init failed");
	}
	add_buffers(at_centre);
	add_buffers(at_peer);
}

void crowd_run(uint64_t seed, unsigned peers)
{
	peer_count = peers;
	memset(report->costs, 0, sizeof(report->costs));
	run_begin(seed, FORM_CROWD);
	init_all();
	for (unsigned phase = 0; phase < CROWD_PHASE_COUNT; phase++)
		run_phase(phase);

	centre->finalized = true;
	PLUGIN.finalize(centre->context);
	for (unsigned i = 0; i < peer_count; i++)
		PLUGIN.finalize(at_peer[i].context);
	run_end();
	require(report->costs[CROWD_FAILOVER][COST_FAILOVERS], INVARIANT_BLAME,
		"a rail died under traffic, and no failover was counted");
}
