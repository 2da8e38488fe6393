#include "tools/run/rank.h"

#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static void (*take_warning)(const char *warning);

void rank_divert_warnings(void (*take)(const char *warning))
{
	take_warning = take;
}

void rank_log(int level, unsigned long subsystems, const char *file, int line, const char *format,
	      ...)
{
	const char *wanted = getenv("NCCL_DEBUG");
	bool verbose = wanted && (!strcasecmp(wanted, "INFO") || !strcasecmp(wanted, "TRACE"));
	char message[2048];
	va_list arguments;

	(void)subsystems, (void)file, (void)line;
	if (level > (verbose ? NCCL_LOG_INFO : NCCL_LOG_WARN))
		return;
	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	if (take_warning && level <= NCCL_LOG_WARN)
		take_warning(message);
	if (verbose || !take_warning)
		warnx("%s", message);
}

void rank_label(const char *job_id, int number)
{
	setenv("RAILSCOPE_JOB_ID", job_id, 1);
	setenv("RAILSCOPE_RANK", text_format("%d", number).s, 1);
}

void forget_rail_settings(void)
{
	unsetenv("RAILSCOPE_RAILS");
	unsetenv("RAILSCOPE_PROVIDER");
	unsetenv("FI_PROVIDER");
	unsetenv("NCCL_SOCKET_IFNAME");
}

bool rank_start(struct rank *rank, const char *plugin, int abi, uint64_t comm)
{
	int devices = 0;

	if (!client_load(&rank->client, plugin, abi, rank->error.s, sizeof(rank->error.s)) ||
	    !rank_check(rank, "the plugin's init", client_init(&rank->client, comm, rank_log)) ||
	    !rank_check(rank, "devices", client_devices(&rank->client, &devices)))
		return false;
	if (rank->device < devices)
		return true;
	rank_finish(rank);
	return rank_fail(rank, "there is no device %d: the plugin has %d, counted from 0",
			 rank->device, devices);
}

/* The library stays loaded: before v11 nothing stops a plugin's threads. */
void rank_finish(struct rank *rank)
{
	client_finalize(&rank->client);
}

bool rank_fail(struct rank *rank, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(rank->error.s, sizeof(rank->error.s), format, arguments);
	va_end(arguments);
	return false;
}

bool rank_wait(struct rank *rank, const char *what_for)
{
	return patience_lasts(&rank->patience) ||
	       rank_fail(rank, "gave up after waiting %s for %s",
			 text_duration(rank->patience.limit).s, what_for);
}
