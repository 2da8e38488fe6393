#include "tests/sim/caller/host.h"

#include <rdma/fabric.h>

#include "plugin/runtime/context.h"
#include "plugin/runtime/progress.h"
#include "tests/sim/audit.h"
#include "tests/sim/caller/link.h"
#include "tests/sim/faults.h"
#include "tests/sim/heap.h"
#include "tests/sim/network.h"
#include "tests/sim/report.h"

/* A real caller spins. Here it rests ever longer, until a completion wakes it. */
#define REST_SHORTEST (20 * NS_PER_US)
#define REST_LONGEST  (16 * NS_PER_MS)

enum { STARVATION_ODDS = 12 };

struct host hosts[HOSTS_MAX];

struct worker *worker_of(void *context, unsigned device)
{
	const struct binding *binding = context_use(context)->bindings[device];

	return binding ? binding->worker : NULL;
}

struct worker *rank_worker(const struct rank *rank)
{
	return rank->context && !rank->finalized
		       ? worker_of(rank->context, (unsigned)rank->host->index)
		       : NULL;
}

static bool all_links_closed(const struct host *host)
{
	for_each_rank (rank, host) {
		if (!links_closed(rank))
			return false;
	}
	return true;
}

static void finalize(struct rank *rank)
{
	tell("h%d finalizes communicator %u", rank->host->index, rank->comm);

	const struct worker *worker = rank_worker(rank);

	if (all_links_closed(rank->host))
		audit_pools(rank);
	report->tallies[TALLY_SHARED_EXITS] +=
		worker && worker->binding_count > 1 && !links_closed(rank);
	require(!PLUGIN.finalize(rank->context), INVARIANT_ERROR, "finalize failed");
	links_forget(rank);
	rank->finalized = true;
}

static bool has_stayed_enough(struct rank *rank)
{
	if (!rank->idle_since && links_closed(rank))
		rank->idle_since = world.now;
	return rank->idle_since && world.now - rank->idle_since >= rank->stays_for;
}

static void finalize_due_ranks(struct host *host)
{
	bool all = true;

	for_each_rank (rank, host) {
		if (!rank->finalized &&
		    (host->killed || rank->must_finalize || has_stayed_enough(rank)))
			finalize(rank);
		all &= rank->finalized;
	}
	host->finalized = all;
}

static void take_turn(struct alarm *alarm)
{
	struct host *host = owner_of(alarm, struct host, turn);
	int64_t away = MAX(host->quiet_until, host->paused_until) - world.now;

	if (host->finalized)
		return;
	if (away > 0) {
		alarm_set(alarm, away);
		return;
	}
	calling_host = host->index;
	heap_failure_odds = host->starved ? STARVATION_ODDS : 0;
	if (links_step(host))
		host->rest = REST_SHORTEST;
	else
		host->rest = MIN(4 * host->rest, REST_LONGEST);
	finalize_due_ranks(host);
	if (!host->finalized)
		alarm_hasten(alarm, draw_between(host->rest / 4, host->rest));
	heap_failure_odds = 0;
	calling_host = NO_HOST;
}

void hosts_draw(void)
{
	for (unsigned i = 0; i < scenario.hosts; i++) {
		struct host *host = &hosts[i];

		*host = (struct host){
			.index = (int)i,
			.turn.ring = take_turn,
			.rest = REST_SHORTEST,
		};
		for_each_rank (rank, host)
			*rank = (struct rank){
				host, (unsigned)(rank - host->ranks),
				.stays_for = one_in(2) ? 0 : draw_scale(NS_PER_MS, 4 * NS_PER_S)};
	}
}

/* Unless a call was made to fail, the plugin must offer just what the hardware can do. */
static void learn_memory_kinds(struct host *host)
{
	struct nccl_properties_v11 properties;
	bool dmabuf = scenario.dmabuf && scenario.library >= FI_VERSION(1, 20);
	int expected = NCCL_MEMORY_HOST;

	if ((scenario.hmem || scenario.kind->direct) && scenario.gpudirect)
		expected |= NCCL_MEMORY_CUDA | (dmabuf ? NCCL_MEMORY_DMABUF : 0);
	require(!PLUGIN.properties(host->index, &properties), INVARIANT_ERROR, "no properties");
	host->ptr_support = properties.ptr_support;
	require(host->ptr_support == expected ||
			(faults_struck() && !(host->ptr_support & ~expected)),
		INVARIANT_API, "h%d offers memory kinds %d, not %d", host->index, host->ptr_support,
		expected);
}

/* NCCL 2.24 "merges" a lone device too. These have no PCI path, so two must be refused. */
static void check_devices(const struct host *host)
{
	struct nccl_merge_v9 alone = {1, {host->index}}, both = {2, {0, 1}};
	int count = 0, merged = -1;

	require(!PLUGIN.devices(&count) && count == (int)scenario.hosts &&
			PLUGIN.merge_devices(&merged, &both) == NCCL_INVALID_ARGUMENT &&
			!PLUGIN.merge_devices(&merged, &alone) && merged == host->index,
		INVARIANT_ERROR, "h%d counts %d devices, and its own merges to %d", host->index,
		count, merged);
}

static void init_rank(struct rank *rank)
{
	struct host fresh = *rank->host;

	/* An init that has failed leaves no excuse for later errors. */
	while (FAILED_BY_FAULT(program_init(&rank->context, rank->comm)))
		*rank->host = fresh;
	rank->counters = &context_use(rank->context)->slot->counters;
}

void hosts_init(void)
{
	program_set_needed_variables(scenario.form == FORM_RANDOM && !faults_struck() && one_in(8));
	for (struct host *host = hosts; host < hosts + scenario.hosts; host++) {
		calling_host = host->index;
		for_each_rank (rank, host)
			init_rank(rank);
		learn_memory_kinds(host);
		check_devices(host);
		for (unsigned rail = 0; rail < network.rails[host->index]; rail++)
			network.adapters[host->index][rail].poller = &host->turn;
		alarm_set(&host->turn, draw_between(0, NS_PER_MS));
	}
	calling_host = NO_HOST;
}

bool hosts_finalized(void)
{
	for (unsigned i = 0; i < scenario.hosts; i++) {
		if (!hosts[i].finalized)
			return false;
	}
	return true;
}

/* The timer leaves alone what a caller seems to be polling. */
void hosts_hide_paused(void)
{
	for (struct host *host = hosts; host < hosts + scenario.hosts; host++) {
		if (host->finalized || world.now >= host->paused_until)
			continue;
		for_each_rank (rank, host) {
			if (rank_worker(rank))
				worker_note_caller(rank_worker(rank));
		}
	}
}
