#include "plugin/topology/grouping.h"

#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin/topology/ranking.h"
#include "plugin/transport/ip/identity.h"
#include "plugin/util/name_filter.h"
#include "plugin/util/parse.h"
#include "plugin/util/settings.h"

enum { CANDIDATES_MAX = DEVICES_MAX * GROUP_RAILS_MAX };
/* A port of a bond that is a port of a bridge. */
enum { MASTERS_DEEP = 3 };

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

static bool is_standby(const struct catalog *catalog, const struct nic *nic)
{
	for (const struct device *device = catalog->devices;
	     device < catalog->devices + catalog->device_count; device++) {
		for (unsigned i = 0; i < device->standby_count; i++) {
			if (device->rails[device->rail_count + i].nic == nic)
				return true;
		}
	}
	return false;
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

/* IP interfaces form one device, and probes find which of them work. */
static void add_ranked(struct catalog *catalog, const struct provider *provider)
{
	struct ranking ranking = ranking_choose(&catalog->found, provider);
	struct device *device = ranking.count ? add_device(catalog, true) : NULL;

	for (unsigned i = 0; i < ranking.count; i++) {
		struct rail_spec rail = {.nic = ranking.nics[i]};

		COPY_TEXT(rail.label, rail.nic->name);
		if (i < ranking.own_count)
			device_add_rail(device, &rail);
		else
			device_add_standby(device, &rail);
	}
}

/* RDMA NICs go with their GPU. */
static void add_placed(struct catalog *catalog, const struct provider *provider)
{
	struct candidates candidates = {0};
	struct device *device = NULL;

	for_each_nic (nic, catalog) {
		if (nic->provider == provider && passes_filter(nic))
			add_candidate(&candidates, nic);
	}
	if (provider->kind == PROVIDER_RDMA)
		topology_place(candidates.list, candidates.count);
	for (unsigned i = 0; i < candidates.count; i++) {
		bool joins = device && candidates.list[i].joins;

		if (joins ? device->rail_count == DEVICE_RAILS_MAX
			  : catalog->device_count == DEVICES_MAX)
			break;
		device = joins ? device : add_device(catalog, false);
		add_rail(catalog, device, &candidates.list[i]);
	}
}

static bool group_automatically(struct catalog *catalog, const struct provider *provider)
{
	const char *variable = provider->filter_variable;

	if (provider->kind == PROVIDER_IP)
		add_ranked(catalog, provider);
	else
		add_placed(catalog, provider);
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

/* An altname means its interface, and a port of a bond or a bridge means its master. */
static const struct nic *find_by_other_name(const struct catalog *catalog,
					    const struct provider *provider, const char *name)
{
	unsigned index =
		provider->kind == PROVIDER_IP && !strchr(name, ':') ? interface_index_of(name) : 0;

	for (int depth = 0; index && depth < MASTERS_DEEP; depth++) {
		for_each_nic (nic, catalog) {
			if (nic->provider == provider && nic->interface == index &&
			    !strchr(nic->name, ':'))
				return nic;
		}
		index = interface_master_of(index);
	}
	return NULL;
}

/* The names of one device's rails so far, as they were written. */
struct naming {
	struct device *device;
	const char *names[GROUP_RAILS_MAX];
};

/* The same name twice asks for two rails on one NIC. Two names for it are a mistake. */
static bool has_under_other_name(const struct naming *naming, const struct nic *nic,
				 const char *name)
{
	for (unsigned i = 0; nic->ip && naming->device && i < naming->device->rail_count; i++) {
		if (naming->device->rails[i].nic == nic && strcmp(naming->names[i], name) != 0)
			return true;
	}
	return false;
}

static bool add_named_rail(struct catalog *catalog, struct naming *naming, const struct nic *nic,
			   const char *name)
{
	if (naming->device ? naming->device->rail_count == GROUP_RAILS_MAX
			   : catalog->device_count == DEVICES_MAX) {
		line_add(&catalog->error, "the limits are %d rails a device and %d devices",
			 GROUP_RAILS_MAX, DEVICES_MAX);
		return false;
	}
	naming->device = naming->device ?: add_device(catalog, false);
	naming->names[naming->device->rail_count] = name;
	add_rail(catalog, naming->device, &(struct placement){.nic = nic});
	return true;
}

/* A NIC that is dead when the job starts should no more stop it than one that dies later. */
static bool add_named_device(struct catalog *catalog, const struct provider *provider, char *names,
			     struct line *left_out)
{
	struct naming naming = {0};

	for (char *name; (name = strsep(&names, ","));) {
		name = trim(name);

		const struct nic *nic = find_nic(catalog, provider, name)
						?: find_by_other_name(catalog, provider, name);

		if (!nic && provider->kind == PROVIDER_IP && if_nametoindex(name)) {
			line_add(left_out, "%s%s (%s)", left_out->length ? ", " : "", name,
				 grouping_why_missing(name));
		} else if (!nic && *name) {
			line_add(&catalog->error, "there is no rail '%.64s'", name);
			return false;
		} else if (nic && !has_under_other_name(&naming, nic, name) &&
			   !add_named_rail(catalog, &naming, nic, name)) {
			return false;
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
	if (times_listed(catalog, nic) || is_standby(catalog, nic))
		return NULL;
	if (*settings.rails)
		return "RAILSCOPE_RAILS does not name it";
	if (nic->provider->kind == PROVIDER_IP)
		return ranking_why_not(&catalog->found, nic);
	return passes_filter(nic)
		       ? "there are too many candidates; name the rails in RAILSCOPE_RAILS"
		       : "NCCL_IB_HCA leaves it out";
}

const char *grouping_why_missing(const char *interface)
{
	const char *reason = "it has no usable IP address";
	struct ifaddrs *all;

	if (interface_master_of(if_nametoindex(interface)))
		return "it is a port of a bond or a bridge";
	if (getifaddrs(&all))
		return "libfabric does not list it";
	for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
		if (strcmp(one->ifa_name, interface) == 0 && !(one->ifa_flags & IFF_RUNNING))
			reason = "its link is down";
	}
	freeifaddrs(all);
	return reason;
}
