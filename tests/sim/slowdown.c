#include "tests/sim/slowdown.h"

#include <inttypes.h>

#include "plugin/runtime/progress.h"
#include "tests/sim/caller/host.h"
#include "tests/sim/caller/plain.h"
#include "tests/sim/network.h"
#include "tests/sim/run.h"

#define POLL_INTERVAL  (200 * NS_PER_US)
#define PHASE_LONGEST  (5 * NS_PER_S)
#define REJOINS_WITHIN (1200 * NS_PER_MS)
#define SLOW_FOR       (2 * NS_PER_S)
/* Between completions, when a rail dies. */
#define STALL_LONGEST (100 * NS_PER_MS)
/* When the kernel reports the link down. The stripes then queue behind those of the other rail. */
#define REVOKES_WITHIN (20 * NS_PER_MS)

enum { SENDER, RECEIVER };
enum { USUAL_MBPS_LEAST = 200, USUAL_MBPS_MOST = 1000, SLOW_MBPS = 10 };
/* After two, the sender is patient enough for any stripe that it cuts for the slow rail. */
enum { FALSE_ALARMS_MOST = 2 };
enum { MESSAGE_BYTES = 512 * KIB, WINDOW = 4, WARM_UP_BYTES = 2 * MIB };

static struct plain_end ends[2];
static unsigned victim; /* a rail's number */
static int64_t completed_at, longest_gap;

static const struct rail_counters *counters_of(unsigned host, unsigned rail)
{
	return worker_of(ends[host].context, host)->rails[rail].counters;
}

static uint64_t failovers(void)
{
	uint64_t total = 0;

	for (unsigned host = 0; host < COUNT_OF(ends); host++)
		total += counters_of(host, 0)->failovers + counters_of(host, 1)->failovers;
	return total;
}

static void poll_once(void)
{
	unsigned done = ends[RECEIVER].done;

	for (struct plain_end *end = ends; end < ends + COUNT_OF(ends); end++) {
		plain_step(end);
		require(!end->error, INVARIANT_ERROR, "h%u got error %d", end->host, end->error);
	}
	longest_gap = MAX(longest_gap, world.now - completed_at);
	if (ends[RECEIVER].done != done)
		completed_at = world.now;
	world_pass(POLL_INTERVAL);
}

static void poll_since(int64_t began, const char *awaited)
{
	require(world.now - began < PHASE_LONGEST, INVARIANT_PROGRESS, "waited in vain for %s",
		awaited);
	poll_once();
}

static void poll_for(int64_t time)
{
	for (int64_t began = world.now; world.now - began < time;)
		poll_once();
}

static void await_traffic_on_victim(uint64_t bytes)
{
	uint64_t goal = counters_of(SENDER, victim)->sent_bytes + bytes;

	for (int64_t began = world.now; counters_of(SENDER, victim)->sent_bytes < goal;)
		poll_since(began, "traffic on the rail");
}

static void set_cut(bool link_down, bool cut)
{
	struct adapter *adapter = &network.adapters[RECEIVER][victim];

	tell("%s: %s %s", adapter->name, link_down ? "link down" : "silent drop",
	     cut ? "BEGINS" : "ENDS");
	if (link_down)
		adapter->defects[DEFECT_LINK_DOWN] = cut;
	else
		adapter->defects[DEFECT_DROP_IN] = adapter->defects[DEFECT_DROP_OUT] = cut;
}

/* Only IP links are watched. */
static void await_prompt_reaction(void)
{
	const struct rail_counters *sending = counters_of(SENDER, victim);
	uint64_t revocations = counters_of(RECEIVER, victim)->fences;

	poll_for(REVOKES_WITHIN);
	/* The receiver has acted in time, and only its answer still queues behind stripes. */
	if (sending->in_flight_bytes && counters_of(RECEIVER, victim)->fences > revocations)
		poll_for(REVOKES_WITHIN / 2);
	require(!sending->in_flight_bytes, INVARIANT_PROGRESS,
		"%" PRIu64 " bytes still wait on a rail whose link is down",
		sending->in_flight_bytes);
}

static void die_and_heal(bool link_down)
{
	const struct rail_counters *sending = counters_of(SENDER, victim);
	const struct rail_counters *receiving = counters_of(RECEIVER, victim);
	uint64_t at_sender = sending->failovers, at_receiver = receiving->failovers;

	longest_gap = 0;
	set_cut(link_down, true);
	if (link_down && scenario.tcp)
		await_prompt_reaction();
	for (int64_t began = world.now;
	     sending->failovers == at_sender || receiving->failovers == at_receiver;)
		poll_since(began, "a failover at both ends");
	tell("the longest gap between completions was %.3f s", to_seconds(longest_gap));
	require(longest_gap <= STALL_LONGEST, INVARIANT_PROGRESS,
		"%s stalled the connection for %.3f s", link_down ? "a lost link" : "a silent cut",
		to_seconds(longest_gap));
	/* The rail may heal under a probe, whose round trip then says nothing of the path. */
	poll_for(draw_between(0, NS_PER_S));
	set_cut(link_down, false);
	poll_for(REJOINS_WITHIN);
	await_traffic_on_victim(WARM_UP_BYTES);
}

static void slow_down(void)
{
	struct adapter *adapter = &network.adapters[SENDER][victim];
	const struct rail_counters *receiving = counters_of(RECEIVER, victim);
	uint64_t failovers_before = failovers(), revocations_before = receiving->fences;

	tell("%s falls to %d Mbit/s", adapter->name, SLOW_MBPS);
	adapter->mbps = SLOW_MBPS;
	poll_for(SLOW_FOR);
	await_traffic_on_victim(1);
	require(failovers() == failovers_before, INVARIANT_BLAME,
		"a rail that only slowed failed over");
	require(receiving->fences - revocations_before <= FALSE_ALARMS_MOST, INVARIANT_BLAME,
		"a rail that only slowed was revoked %" PRIu64 " times",
		receiving->fences - revocations_before);
}

static void open_end(unsigned host, int64_t mbps)
{
	struct plain_end *end = &ends[host];

	*end = (struct plain_end){.host = host, .sends = host == SENDER, .limit = UINT32_MAX};
	for (unsigned rail = 0; rail < network.rails[host]; rail++)
		network.adapters[host][rail].mbps = mbps;
	require(!program_init(&end->context, host), INVARIANT_ERROR, "init failed");
	for (unsigned n = 0; n < WINDOW; n++)
		plain_add_buffer(end, (struct buffer){.capacity = MESSAGE_BYTES,
						      .size = MESSAGE_BYTES,
						      .message = n});
}

static void start_traffic(void)
{
	int64_t mbps = draw_scale(USUAL_MBPS_LEAST, USUAL_MBPS_MOST);

	tell("the rails run at %" PRId64 " Mbit/s", mbps);
	program_set_needed_variables(false);
	open_end(SENDER, mbps);
	open_end(RECEIVER, mbps);
	plain_listen(&ends[RECEIVER], &ends[SENDER]);
	completed_at = world.now;
	for (int64_t began = world.now; !ends[RECEIVER].done;)
		poll_since(began, "the first message");
	await_traffic_on_victim(WARM_UP_BYTES);
}

static void end_traffic(void)
{
	ends[SENDER].limit = ends[RECEIVER].limit = MAX(ends[SENDER].posted, ends[RECEIVER].posted);
	for (int64_t began = world.now;
	     MIN(ends[SENDER].done, ends[RECEIVER].done) < ends[SENDER].limit;)
		poll_since(began, "the last message");
	for (struct plain_end *end = ends; end < ends + COUNT_OF(ends); end++) {
		plain_close(end);
		PLUGIN.finalize(end->context);
	}
}

void slowdown_run(uint64_t seed)
{
	run_begin(seed, FORM_SLOWDOWN);
	victim = draw_below(2);
	start_traffic();
	die_and_heal(one_in(2));
	die_and_heal(one_in(2));
	slow_down();
	end_traffic();
	run_end();
}
