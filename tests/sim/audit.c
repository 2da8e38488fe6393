#include "tests/sim/audit.h"

#include <inttypes.h>

#include "plugin/runtime/progress.h"
#include "plugin/telemetry/state.h"
#include "tests/sim/faults.h"
#include "tests/sim/report.h"

static void require_empty(const struct host *host, const struct pool *pool, const char *what)
{
	for (uint32_t i = 0; i < pool->count; i++)
		require(!pool_at(pool, i), INVARIANT_LEAK, "h%d keeps one of its %s", host->index,
			what);
}

/* Not its connections: a request to connect may be waiting for a verdict. */
void audit_pools(const struct rank *rank)
{
	const struct host *host = rank->host;
	const struct worker *worker = rank_worker(rank);

	if (!worker)
		return;
	require_empty(host, &worker->requests, "requests");
	require_empty(host, &worker->cts, "CTS entries");
	require_empty(host, &worker->stripes, "stripes");
	require_empty(host, &worker->recv_buffers, "receive buffers");
	require_empty(host, &worker->unexpected, "unexpected messages");
	require_empty(host, &worker->readbacks, "reads");
}

static bool is_sound(unsigned host, unsigned rail, const struct peer_rail *told)
{
	static const unsigned none[DEFECT_COUNT];

	return told->address.size &&
	       !memcmp(network.adapters[host][rail].defects, none, sizeof(none));
}

/* After an MTU fault, the plugin waits for its stuck connection to try again. */
static bool is_used_or_excused(const struct peer *peer, unsigned local)
{
	for_each_path (path, peer) {
		if (path->health.held_until || path->probe.result == PROBE_SIZE_LIMITED ||
		    (path->rail->index == local && path_in_use(path)))
			return true;
	}
	return false;
}

static void audit_peer(const struct host *host, const struct host *other, const struct peer *peer)
{
	const struct introduction *self = &peer->worker->self;

	for (unsigned rail = 0; rail < MIN(self->rail_count, peer->rail_count); rail++)
		require(!is_sound((unsigned)host->index, rail, &self->rails[rail]) ||
				!is_sound((unsigned)other->index, rail, &peer->rails[rail]) ||
				is_used_or_excused(peer, rail),
			INVARIANT_BLAME, "%s is sound, and is not used toward h%d",
			self->rails[rail].name, other->index);
}

void audit_paths(const struct rank *rank, const struct rank *other)
{
	const struct worker *here = rank_worker(rank);
	const struct worker *there = rank_worker(other);

	list_for_each (peer, &here->peers, struct peer, link) {
		if (peer->id == there->self.worker)
			audit_peer(rank->host, other->host, peer);
	}
}

void audit_target(const struct rank *rank, unsigned rail, uint64_t *seen)
{
	const struct worker *worker = rank_worker(rank);

	if (!worker)
		return;

	uint64_t epoch = UINT64_C(1) << 32 | worker->rails[rail].target.epoch;

	require(!*seen || *seen == epoch, INVARIANT_LATE_WRITE,
		"the target of h%dr%u has outlasted its epoch", rank->host->index, rail);
	*seen = epoch;
}

static void require_within(const struct host *host, const char *counter, uint64_t value,
			   struct bounds bounds)
{
	require(value >= bounds.least && value <= bounds.most, INVARIANT_COUNTERS,
		"h%d: %s is %" PRIu64 ", and should be %" PRIu64 " to %" PRIu64, host->index,
		counter, value, bounds.least, bounds.most);
}

static void require_zero(const struct host *host, const char *gauge, const uint64_t *values,
			 size_t count)
{
	for (size_t i = 0; i < count; i++)
		require_within(host, gauge, values[i], (struct bounds){0});
}

static void audit_comm(const struct rank *rank)
{
	const struct host *host = rank->host;
	const struct comm_counters *counters = rank->counters;

	require_within(host, "comm sent_bytes", counters->sent_bytes, rank->sent);
	require_within(host, "comm received_bytes", counters->received_bytes, rank->received);
	require_zero(host, "requests_in_flight", &counters->requests_in_flight, 1);
	require_zero(host, "registered_bytes", &counters->registered_bytes, 1);
	for (unsigned direction = 0; direction < DIRECTION_COUNT; direction++)
		require_zero(host, "connections", counters->connections[direction], WORDS_MAX);
}

static void add_bounds(struct bounds *sum, struct bounds more)
{
	sum->least += more.least;
	sum->most += more.most;
}

static void audit_rails(const struct host *host)
{
	uint64_t sent = 0, received = 0;
	struct bounds all_sent = {0}, all_received = {0};

	for_each_rank (rank, host) {
		add_bounds(&all_sent, rank->sent);
		add_bounds(&all_received, rank->received);
	}
	for (uint32_t i = 0; i < state->header.rail_slot_count; i++) {
		const struct state_rail *rail = &state->rails[state->rail_slots[i].rail];
		const struct rail_counters *counters = &state->rail_slots[i].counters;

		if (rail->device != (uint32_t)host->index)
			continue;
		sent += counters->sent_bytes;
		received += counters->received_bytes;
		require_zero(host, "paths", counters->paths, PATH_STATE_COUNT);
	}
	require_within(host, "the rails' sent_bytes", sent, all_sent);
	require_within(host, "the rails' received_bytes", received, all_received);
}

void audit_blame(void)
{
	for (uint32_t i = 0; i < state->header.rail_slot_count; i++) {
		const struct state_rail_slot *slot = &state->rail_slots[i];

		report->tallies[TALLY_FAILOVERS] += slot->counters.failovers;
		report->tallies[TALLY_REVOCATIONS] += slot->counters.fences;
		require(!slot->counters.failovers || faults_harmed_rails(), INVARIANT_BLAME,
			"%s failed over, and no rail had a fault", state->rails[slot->rail].name);
	}
}

void audit_counters(void)
{
	audit_blame();
	for (unsigned i = 0; i < scenario.hosts; i++) {
		for_each_rank (rank, &hosts[i])
			audit_comm(rank);
		audit_rails(&hosts[i]);
	}
}
