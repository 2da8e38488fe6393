#include "tests/sim/caller/program.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin/util/log.h"
#include "tests/sim/faults.h"
#include "tests/sim/provider/provider.h"
#include "tests/sim/serial.h"

int calling_host = NO_HOST;

/* The count of failed calls as the run began, and at the plugin's latest warning. */
static uint64_t failures_before, failures_warned_of;

bool program_was_warned(void)
{
	return failures_warned_of > failures_before;
}

bool excuse_failure(enum nccl_result result, uint64_t failed_calls_before, const char *call)
{
	if (!result)
		return false;
	require(result == NCCL_SYSTEM_ERROR &&
			report->tallies[TALLY_FAILED_CALLS] > failed_calls_before,
		INVARIANT_ERROR, "%s gave error %d", call, result);
	require(failures_warned_of > failed_calls_before, INVARIANT_ERROR,
		"%s failed with no warning", call);
	return true;
}

static void log_for_plugin(int level, unsigned long subsystems, const char *file, int line,
			   const char *format, ...)
{
	SERIALIZE();
	const char *kind = level == NCCL_LOG_WARN ? "WARN" : "INFO";
	char text[1024];
	va_list arguments;

	(void)subsystems, (void)file, (void)line;
	if (level == NCCL_LOG_WARN)
		failures_warned_of = report->tallies[TALLY_FAILED_CALLS];
	if (!report->verbosity)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (calling_host == NO_HOST)
		tell("timer %s %s", kind, text);
	else
		tell("h%d %s %s", calling_host, kind, text);
}

void program_begin(void)
{
	static unsigned jobs;
	struct line rails = {0}, job = {0}, timeout = {0}, workers = {0};

	failures_before = report->tallies[TALLY_FAILED_CALLS];
	for (unsigned host = 0; host < scenario.hosts; host++) {
		for (unsigned rail = 0; rail < network.rails[host]; rail++)
			line_add(&rails, "%s%c", network.adapters[host][rail].name,
				 rail + 1 < network.rails[host] ? ',' : ';');
	}
	/* A new job gets new counters. The C library keeps each value for ever, so two take turns.
	 */
	line_add(&job, "%u", ++jobs % 2);
	line_add(&timeout, "%" PRId64, PLUGIN_TIMEOUT / NS_PER_S);
	line_add(&workers, "%u", scenario.workers);
	clearenv();
	setenv("RAILSCOPE_WORKERS", workers.s, 1);
	setenv("RAILSCOPE_RAILS", rails.s, 1);
	setenv("RAILSCOPE_STANDBY", "off", 1); /* standbys.c says why */
	setenv("RAILSCOPE_JOB_ID", job.s, 1);
	setenv("RAILSCOPE_CONNECT_TIMEOUT", timeout.s, 1);
	setenv("RAILSCOPE_PEER_TIMEOUT", timeout.s, 1);
	setenv("RAILSCOPE_STATE_DIR", "off", 1);
	setenv("RAILSCOPE_TRACE", "off", 1);
}

enum nccl_result program_init(void **context, uint64_t id)
{
	struct nccl_config config = {scenario.traffic_class};

	return PLUGIN.init(context, id, &config, log_for_plugin, NULL);
}

/* Without it the provider would corrupt data or hang, so the plugin must refuse to start. */
static void set_needed_variable(const char *name, const char *value, bool try_without)
{
	void *context;

	require(!try_without || program_init(&context, 0) == NCCL_INVALID_USAGE, INVARIANT_ERROR,
		"init does not insist on %s", name);
	setenv(name, value, 1);
}

void program_set_needed_variables(bool try_without)
{
	if (scenario.kind->family == FAMILY_CXI)
		set_needed_variable("FI_CXI_ENABLE_WRITEDATA", "1", try_without);
}

void program_end(void)
{
	void *context;

	provider_is_broken = true;
	require(program_init(&context, 0), INVARIANT_ERROR, "init succeeds without libfabric");
	provider_is_broken = false;
}
