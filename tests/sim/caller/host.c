#include "tests/sim/caller/host.h"

#include <inttypes.h>
#include <rdma/fabric.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin/core/comm.h"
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

static const struct host *calling; /* NULL in the timer */

bool excuse_failure(enum nccl_result result, uint64_t failed_calls_before, const char *call)
{
	require(!result || (result == NCCL_SYSTEM_ERROR &&
			    report->tallies[TALLY_FAILED_CALLS] > failed_calls_before),
		INVARIANT_ERROR, "%s gave error %d", call, result);
	return result;
}

static void log_for_plugin(int level, unsigned long subsystems, const char *file, int line,
			   const char *format, ...)
{
	char text[1024];
	va_list arguments;

	(void)subsystems, (void)file, (void)line;
	if (!report->verbosity)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (calling)
		tell("h%d %s %s", calling->index, level == NCCL_LOG_WARN ? "WARN" : "INFO", text);
	else
		tell("timer %s %s", level == NCCL_LOG_WARN ? "WARN" : "INFO", text);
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
	calling = host;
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
	calling = NULL;
}

static void set_environment(void)
{
	struct line rails = {0}, job = {0}, timeout = {0};

	for (unsigned host = 0; host < scenario.hosts; host++) {
		for (unsigned rail = 0; rail < network.rails[host]; rail++)
			line_add(&rails, "%s%c", network.adapters[host][rail].name,
				 rail + 1 < network.rails[host] ? ',' : ';');
	}
	/* A new job gets new counters. */
	line_add(&job, "%" PRId64, world.began / NS_PER_S);
	line_add(&timeout, "%" PRId64, PLUGIN_TIMEOUT / NS_PER_S);
	clearenv();
	setenv("RAILSCOPE_RAILS", rails.s, 1);
	setenv("RAILSCOPE_JOB_ID", job.s, 1);
	setenv("RAILSCOPE_CONNECT_TIMEOUT", timeout.s, 1);
	setenv("RAILSCOPE_PEER_TIMEOUT", timeout.s, 1);
	setenv("RAILSCOPE_STATE_DIR", "off", 1);
	setenv("RAILSCOPE_TRACE", "off", 1);
	if (scenario.kind->direct)
		setenv("RAILSCOPE_PROVIDER", scenario.kind->name, 1);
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
		for (unsigned rail = 0; rail < network.rails[i]; rail++)
			network.adapters[i][rail].poller = &host->turn;
		alarm_set(&host->turn, draw_between(0, NS_PER_MS));
	}
}

static enum nccl_result init(struct host *host)
{
	struct nccl_config config = {scenario.traffic_class};

	return PLUGIN.init(&host->context, (uint64_t)host->index, &config, log_for_plugin, NULL);
}

/* Without it the provider would corrupt data or hang, so the plugin must refuse to start. */
static void set_needed_variable(const char *name, const char *value)
{
	require(faults_struck() || !one_in(8) || init(hosts) == NCCL_INVALID_USAGE, INVARIANT_ERROR,
		"init does not insist on %s", name);
	setenv(name, value, 1);
}

/* Unless a call was made to fail, the plugin must offer just what the hardware can do. */
static void learn_memory_kinds(struct host *host)
{
	struct nccl_properties_v11 properties;
	bool dmabuf = scenario.dmabuf && scenario.library >= FI_VERSION(1, 20);
	int expected = NCCL_MEMORY_HOST;

	if (scenario.hmem && scenario.gpudirect && !scenario.emulates_writes)
		expected |= NCCL_MEMORY_CUDA | (dmabuf ? NCCL_MEMORY_DMABUF : 0);
	require(!PLUGIN.properties(host->index, &properties), INVARIANT_ERROR, "no properties");
	host->memory_kinds = properties.memory_kinds;
	require(host->memory_kinds == expected ||
			(faults_struck() && !(host->memory_kinds & ~expected)),
		INVARIANT_API, "h%d offers memory kinds %d, not %d", host->index,
		host->memory_kinds, expected);
}

void hosts_init(void)
{
	set_environment();
	if (scenario.kind->family == FAMILY_CXI)
		set_needed_variable("FI_CXI_ENABLE_WRITEDATA", "1");
	/* With calls that fail, the plugin may not learn that EFA is fit for LL128. */
	scenario.allows_ll128 &= !faults_struck();
	if (!scenario.allows_ll128)
		set_needed_variable("NCCL_PROTO", "^LL128");
	for (struct host *host = hosts; host < hosts + scenario.hosts; host++) {
		while (FAILED_BY_FAULT(init(host)))
			continue;
		learn_memory_kinds(host);
	}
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
		for_each_hub (hub, (struct comm *)host->context)
			hub->attended = true;
	}
}
