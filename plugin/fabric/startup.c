#include "plugin/fabric/startup.h"

#include <pthread.h>
#include <rdma/fabric.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "plugin/base/log.h"
#include "plugin/base/numbers.h"
#include "plugin/fabric/verbs.h"

/* From 1.19 each domain has 1,024 of these, 16 MiB, for tagged messages, and we send none. */
static int smallest_tcp_buffer(void)
{
	return FI_VERSION_LT(fi_version(), FI_VERSION(1, 19)) ? 0 : 128;
}

static struct variable {
	const char *name;
	int (*choose)(void); /* 0 keeps libfabric's default */
	const char *reason;
	char entry[48]; /* empty unless it is lent to the environment */
} variables[] = {
	{"FI_UNIVERSE_SIZE", verbs_fitting_universe,
	 .reason = "the completion queues of this host's RDMA NICs have room for no more peers"},
	{"FI_TCP_MAX_RX_SIZE", smallest_tcp_buffer,
	 .reason = "that saves 16 MiB on each TCP rail of each communicator"},
};

/*
 * setenv() may free the array that another thread's getenv() is walking. This leaves that array
 * alone, and puts a longer copy in its place for good.
 */
static bool add_to_environment(char **entries, size_t added)
{
	static char **copy;
	char **old = environ;
	size_t count = 0;

	while (old && old[count])
		count++;
	copy = calloc(count + added + 1, sizeof(*copy));
	if (!copy)
		return false;
	for (size_t i = 0; i < count + added; i++)
		copy[i] = i < count ? old[i] : entries[i - count];
	__atomic_store_n(&environ, copy, __ATOMIC_RELEASE);
	return true;
}

static bool choose_entry(struct variable *variable)
{
	int value = getenv(variable->name) ? 0 : variable->choose();

	if (value)
		snprintf(variable->entry, sizeof(variable->entry), "%s=%d", variable->name, value);
	return value;
}

/* libfabric reads them once, as it starts, so the job's children need never see them. */
static void start_with_variables(void)
{
	char *entries[COUNT_OF(variables)];
	struct fi_info *offers = NULL;
	size_t count = 0;

	for (size_t i = 0; i < COUNT_OF(variables); i++) {
		if (choose_entry(&variables[i]))
			entries[count++] = variables[i].entry;
	}
	if (!count || !add_to_environment(entries, count))
		return;
	if (!fi_getinfo(FI_VERSION(1, 17), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &offers))
		fi_freeinfo(offers);
	for (size_t i = 0; i < COUNT_OF(variables); i++) {
		if (!*variables[i].entry)
			continue;
		unsetenv(variables[i].name);
		log_info("libfabric was started with %s: %s", variables[i].entry,
			 variables[i].reason);
	}
}

void libfabric_start(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, start_with_variables);
}
