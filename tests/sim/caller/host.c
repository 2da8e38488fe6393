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

static void finalize(struct host *host)
{
	tell("h%d finalizes", host->index);
	if (links_closed(host))
		audit_pools(host);
	require(!PLUGIN.finalize(host->context), INVARIANT_ERROR, "finalize failed");
	links_forget(host);
	host->finalized = true;
}

static bool has_stayed_enough(struct host *host)
{
	if (!host->idle_since && links_closed(host))
		host->idle_since = world.now;
	return host->idle_since && world.now - host->idle_since >= host->stays_for;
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
	if (host->must_finalize || has_stayed_enough(host))
		finalize(host);
	else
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
			.stays_for = one_in(2) ? 0 : draw_scale(NS_PER_MS, 4 * NS_PER_S),
		};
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

void hosts_init(void)
{
	program_set_needed_variables(scenario.form == FORM_RANDOM && !faults_struck() && one_in(8));
	for (struct host *host = hosts; host < hosts + scenario.hosts; host++) {
		struct host fresh = *host;

		calling_host = host->index;
		/* An init that has failed leaves no excuse for later errors. */
		while (FAILED_BY_FAULT(program_init(&host->context, (uint64_t)host->index)))
			*host = fresh;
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

		struct worker *worker = worker_of(host->context, (unsigned)host->index);

		if (worker)
			worker_note_caller(worker);
	}
}
