#include "plugin/topology/grouping.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin/util/name_filter.h"
#include "plugin/util/parse.h"
#include "plugin/util/settings.h"

enum { CANDIDATES_MAX = DEVICES_MAX * GROUP_RAILS_MAX };

struct candidates {
	unsigned count;
	struct placement list[CANDIDATES_MAX];
};

static bool passes_filter(const struct nic *nic)
{
	const char *variable = nic->provider->filter_variable;

	return !variable || name_filter_passes_port(getenv(variable), nic->name, nic->port);
}

static unsigned times_listed(const struct catalog *catalog, const struct nic *nic)
{
	unsigned times = 0;

	for (unsigned d = 0; d < catalog->device_count; d++) {
		for (unsigned r = 0; r < catalog->devices[d].rail_count; r++)
			times += catalog->devices[d].rails[r].nic == nic;
	}
	return times;
}

static struct device *add_device(struct catalog *catalog, bool guessed)
{
	unsigned index = catalog->device_count++;

	catalog->devices[index] =
		(struct device){.index = index, .parts = UINT64_C(1) << index, .guessed = guessed};
	return &catalog->devices[index];
}

static void add_rail(struct catalog *catalog, struct device *device, const struct placement *placed)
{
	struct rail_spec rail = {.nic = placed->nic, .site = placed->site};
	unsigned earlier = times_listed(catalog, rail.nic);

	if (earlier)
		snprintf(rail.label, sizeof(rail.label), "%.18s#%u", rail.nic->name,
			 earlier % 1000);
	else
		COPY_TEXT(rail.label, rail.nic->name);
	device_add_rail(device, &rail);
}

static void add_candidate(struct candidates *candidates, const struct nic *nic)
{
	if (candidates->count < CANDIDATES_MAX)
		candidates->list[candidates->count++].nic = nic;
}

/* IP interfaces form one device, and probes find which of them work. RDMA NICs go with their GPU.
 */
static void add_found(struct catalog *catalog, const struct provider *provider, bool loopback)
{
	bool together = provider->kind == PROVIDER_IP;
	struct candidates candidates = {0};
	struct device *device = NULL;

	for_each_nic (nic, catalog) {
		if (nic->provider == provider && nic->loopback == loopback && passes_filter(nic))
			add_candidate(&candidates, nic);
	}
	if (provider->kind == PROVIDER_RDMA)
		topology_place(candidates.list, candidates.count);
	for (unsigned i = 0; i < candidates.count; i++) {
		bool joins = device && (together || candidates.list[i].joins);

		if (joins ? device->rail_count == DEVICE_RAILS_MAX
			  : catalog->device_count == DEVICES_MAX)
			break;
		device = joins ? device : add_device(catalog, together);
		add_rail(catalog, device, &candidates.list[i]);
	}
}

static bool group_automatically(struct catalog *catalog, const struct provider *provider)
{
	const char *variable = provider->filter_variable;

	add_found(catalog, provider, false);
	if (!catalog->device_count)
		add_found(catalog, provider, true);
	if (!catalog->device_count && variable)
		line_add(&catalog->error, "%s=%s leaves no rail", variable, getenv(variable));
	return catalog->device_count;
}

/* A verbs port always answers to "device:port", even where its name leaves the port out. */
static bool is_called(const struct nic *nic, const char *name)
{
	char in_full[sizeof(nic->name) + sizeof(":255")];

	snprintf(in_full, sizeof(in_full), "%s:%u", nic->name, nic->port);
	return strcmp(nic->name, name) == 0 || (nic->port && strcmp(in_full, name) == 0);
}

static const struct nic *find_nic(const struct catalog *catalog, const struct provider *provider,
				  const char *name)
{
	for_each_nic (nic, catalog) {
		if (nic->provider == provider && is_called(nic, name))
			return nic;
	}
	return NULL;
}

/* A NIC that is dead when the job starts should no more stop it than one that dies later. */
static bool add_named_device(struct catalog *catalog, const struct provider *provider, char *names,
			     struct line *left_out)
{
	struct device *device = NULL;

	for (char *name; (name = strsep(&names, ","));) {
		name = trim(name);

		const struct nic *nic = find_nic(catalog, provider, name);

		if (!nic && provider->kind == PROVIDER_IP && if_nametoindex(name)) {
			line_add(left_out, "%s%s (%s)", left_out->length ? ", " : "", name,
				 grouping_why_missing(name));
		} else if (!nic && *name) {
			line_add(&catalog->error, "there is no rail '%.64s'", name);
			return false;
		} else if (nic) {
			if (device ? device->rail_count == GROUP_RAILS_MAX
				   : catalog->device_count == DEVICES_MAX) {
				line_add(&catalog->error,
					 "the limits are %d rails a device and %d devices",
					 GROUP_RAILS_MAX, DEVICES_MAX);
				return false;
			}
			device = device ? device : add_device(catalog, false);
			add_rail(catalog, device, &(struct placement){.nic = nic});
		}
	}
	return true;
}

/* Named rails keep their devices and their order, but NCCL still needs to know where they are. */
static void locate_named(struct catalog *catalog)
{
	struct candidates candidates = {0};

	for_each_nic (nic, catalog) {
		if (times_listed(catalog, nic))
			add_candidate(&candidates, nic);
	}
	topology_place(candidates.list, candidates.count);
	for (unsigned i = 0; i < candidates.count; i++) {
		for (unsigned d = 0; d < catalog->device_count; d++) {
			struct device *device = &catalog->devices[d];

			for (unsigned r = 0; r < device->rail_count; r++) {
				if (device->rails[r].nic == candidates.list[i].nic)
					device->rails[r].site = candidates.list[i].site;
			}
		}
	}
}

static bool group_as_named(struct catalog *catalog, const struct provider *provider)
{
	char copy[SETTING_BYTES], *rest = memcpy(copy, settings.rails, sizeof(copy));
	struct line left_out = {0};

	line_add(&catalog->error, "RAILSCOPE_RAILS=%.200s: ", settings.rails);
	for (char *names; (names = strsep(&rest, ";"));) {
		if (!add_named_device(catalog, provider, names, &left_out))
			return false;
	}
	if (!catalog->device_count)
		line_add(&catalog->error, "no usable rail is named%s%s",
			 left_out.length ? ": " : "", left_out.s);
	else if (left_out.length)
		log_warn("RAILSCOPE_RAILS names interfaces that cannot be used, and this process "
			 "goes on without them: %s",
			 left_out.s);
	if (provider->kind == PROVIDER_RDMA)
		locate_named(catalog);
	return catalog->device_count;
}

bool grouping_form(struct catalog *catalog, const struct provider *provider)
{
	catalog->error = (struct line){0};
	if (*settings.rails ? group_as_named(catalog, provider)
			    : group_automatically(catalog, provider))
		return true;
	catalog->device_count = 0;
	return false;
}

const char *grouping_why_unused(const struct catalog *catalog, const struct nic *nic)
{
	if (times_listed(catalog, nic))
		return NULL;
	if (*settings.rails)
		return "RAILSCOPE_RAILS does not name it";
	if (!passes_filter(nic))
		return nic->provider->kind == PROVIDER_IP ? "NCCL_SOCKET_IFNAME leaves it out"
							  : "NCCL_IB_HCA leaves it out";
	return nic->loopback ? "loopback is used only where there is nothing else"
			     : "there are too many candidates; name the rails in RAILSCOPE_RAILS";
}

const char *grouping_why_missing(const char *interface)
{
	const char *reason = "it has no usable IP address";
	struct ifaddrs *all;

	if (getifaddrs(&all))
		return "libfabric does not list it";
	for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
		if (strcmp(one->ifa_name, interface) == 0 && !(one->ifa_flags & IFF_RUNNING))
			reason = "its link is down";
	}
	freeifaddrs(all);
	return reason;
}
