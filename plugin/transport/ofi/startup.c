/* Starts libfabric with the settings that only its environment variables can make. */
#include "plugin/transport/ofi/provider.h"

#include <pthread.h>
#include <rdma/fabric.h>
#include <stdlib.h>

#include "plugin/transport/ofi/provider.h"
#include "plugin/transport/ports.h"
#include "plugin/util/environment.h"
#include "plugin/util/log.h"
#include "plugin/util/numbers.h"

/* Each of these takes the user's value, or NULL, and adds nothing if that is to stand. */

/* From 1.19 each domain has 1,024 of these, 16 MiB, for tagged messages, and we send none. */
static void smallest_tcp_buffer(const char *given, struct line *value)
{
	if (!given && FI_VERSION_GE(fi_version(), FI_VERSION(1, 19)))
		line_add(value, "128");
}

/* libfabric takes an empty list to allow no provider, and white space for part of a name. */
static void providers_as_meant(const char *given, struct line *value)
{
	struct line list = environment_text("FI_PROVIDER");

	if (!given)
		return;
	if (!list.length)
		line_add(value, "^none");
	else if (*list.s != '^' && strcasestr(list.s, "tcp") &&
		 FI_VERSION_LT(fi_version(), FI_VERSION(1, 18)))
		line_add(value, "%s,net", list.s);
	else if (list.length != strlen(given))
		line_add(value, "%s", list.s);
}

/*
 * The provider reads ahead and copies with memcpy(), which may store a line's first bytes last.
 * NCCL uses LL128 without GPUDirect only when it is told to.
 */
static void no_read_ahead(const char *given, struct line *value)
{
	if (!given && environment_enables_protocol("LL128"))
		line_add(value, "0");
}

/* Newer kernels need none, and the provider then ignores it. It aborts if huge pages are forced. */
static void fork_protection(const char *given, struct line *value)
{
	struct active_port ports[ACTIVE_PORTS_MAX];
	unsigned count = ports_list_active(ports);

	while (count && strcmp(ports[count - 1].provider, "efa") != 0)
		count--;
	if (count && !given && !environment_is_on("FI_EFA_USE_HUGE_PAGE"))
		line_add(value, "1");
}

#define TWIN "libfabric's `tcp` and `net` stand for each other"

static struct variable {
	const char *name;
	void (*choose)(const char *given, struct line *value);
	const char *twin; /* in place of `choose`: the variable whose value it takes if unset */
	const char *reason;
	struct line entry; /* empty unless it is lent to the environment */
} variables[] = {
	{"FI_TCP_MAX_RX_SIZE", smallest_tcp_buffer,
	 .reason = "that saves 16 MiB on each TCP rail of each worker"},
	{"FI_TCP_PREFETCH_RBUF_SIZE", no_read_ahead, .reason = "LL128 needs bytes stored in order"},
	{"FI_NET_PREFETCH_RBUF_SIZE", no_read_ahead, .reason = "LL128 needs bytes stored in order"},
	{"FI_TCP_PORT_LOW_RANGE", .twin = "FI_NET_PORT_LOW_RANGE", .reason = TWIN},
	{"FI_TCP_PORT_HIGH_RANGE", .twin = "FI_NET_PORT_HIGH_RANGE", .reason = TWIN},
	{"FI_NET_PORT_LOW_RANGE", .twin = "FI_TCP_PORT_LOW_RANGE", .reason = TWIN},
	{"FI_NET_PORT_HIGH_RANGE", .twin = "FI_TCP_PORT_HIGH_RANGE", .reason = TWIN},
	{"FI_PROVIDER", providers_as_meant,
	 .reason = "an empty list means any, and `net` is what later releases call `tcp`"},
	{"FI_EFA_FORK_SAFE", fork_protection,
	 .reason = "before Linux 5.13, the EFA provider would abort a process that forks"},
};

static bool lend(struct variable *variable)
{
	struct line value = {0};

	if (variable->choose)
		variable->choose(getenv(variable->name), &value);
	else if (!getenv(variable->name) && getenv(variable->twin))
		line_add(&value, "%s", getenv(variable->twin));
	if (value.length)
		line_add(&variable->entry, "%s=%s", variable->name, value.s);
	return value.length && environment_add(variable->entry.s);
}

/* libfabric reads them once, as it starts, so the job's children need never see them. */
static void start_with_variables(void)
{
	struct fi_info *offers = NULL;
	bool any = false;

	for (size_t i = 0; i < COUNT_OF(variables); i++)
		any |= lend(&variables[i]);
	if (any && !fi_getinfo(FI_VERSION(1, 17), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, &offers))
		fi_freeinfo(offers);
	for (size_t i = 0; i < COUNT_OF(variables); i++) {
		if (!variables[i].entry.length)
			continue;
		environment_remove(variables[i].entry.s);
		log_info("libfabric was started with %s: %s", variables[i].entry.s,
			 variables[i].reason);
	}
}

void libfabric_start(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, start_with_variables);
}
