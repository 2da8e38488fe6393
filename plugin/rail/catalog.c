#include "plugin/rail/catalog.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin/base/parse.h"
#include "plugin/base/settings.h"
#include "plugin/rail/name_filter.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): takes a name */
#define for_each_nic(item, catalog) \
	for (const struct nic *item = (catalog)->found.nics; \
	     item < (catalog)->found.nics + (catalog)->found.count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

static int wanted_family(void)
{
	const char *family = getenv("NCCL_SOCKET_FAMILY");

	if (family && strcmp(family, "AF_INET") == 0)
		return AF_INET;
	return family && strcmp(family, "AF_INET6") == 0 ? AF_INET6 : AF_UNSPEC;
}

/* libfabric applies FI_PROVIDER itself. `shm` reaches no other host, so it must be asked for. */
static bool provider_allowed(const struct provider *provider)
{
	const char *filter = getenv("FI_PROVIDER");
	char word[SETTING_BYTES + 2];

	if (!*settings.provider)
		return provider->kind != PROVIDER_LOCAL ||
		       (filter && *filter != '^' && strcasestr(filter, provider->name));
	snprintf(word, sizeof(word), ",%s,", settings.provider);
	return strcasestr(provider->asked_as, word);
}

static const char *filter_variable(const struct provider *provider)
{
	if (provider->kind == PROVIDER_IP)
		return "NCCL_SOCKET_IFNAME";
	return strstr(provider->name, "verbs") ? "NCCL_IB_HCA" : NULL;
}

static bool passes_filter(const struct nic *nic)
{
	const char *variable = filter_variable(nic->provider);

	return !variable || name_filter_passes(getenv(variable), nic->name);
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
	struct device *device = &catalog->devices[catalog->device_count];

	*device = (struct device){.index = catalog->device_count++, .guessed = guessed};
	return device;
}

static void add_rail(struct catalog *catalog, struct device *device, const struct nic *nic)
{
	unsigned earlier = times_listed(catalog, nic);
	struct rail_spec *rail = &device->rails[device->rail_count++];
	size_t length = strlen(device->name);

	rail->nic = nic;
	if (earlier)
		snprintf(rail->label, sizeof(rail->label), "%.18s#%u", nic->name, earlier % 1000);
	else
		COPY_TEXT(rail->label, nic->name);
	if (length)
		device->name[length++] = '+';
	copy_printable(device->name + length, RAIL_NAME_BYTES, rail->label, SIZE_MAX);
}

/* IP interfaces form one device, and probes find which of them work. An RDMA NIC stands alone. */
static void add_found(struct catalog *catalog, const struct provider *provider, bool loopback)
{
	bool together = provider->kind == PROVIDER_IP;
	struct device *device = NULL;

	for_each_nic (nic, catalog) {
		if (nic->provider != provider || nic->loopback != loopback || !passes_filter(nic))
			continue;
		if (!device || (!together && catalog->device_count < DEVICES_MAX))
			device = add_device(catalog, together);
		if (device->rail_count < (together ? DEVICE_RAILS_MAX : 1))
			add_rail(catalog, device, nic);
	}
}

static bool group_automatically(struct catalog *catalog, const struct provider *provider)
{
	const char *variable = filter_variable(provider);

	add_found(catalog, provider, false);
	if (!catalog->device_count)
		add_found(catalog, provider, true);
	if (!catalog->device_count && variable)
		line_add(&catalog->error, "%s=%s leaves no rail", variable, getenv(variable));
	return catalog->device_count;
}

static const struct nic *find_nic(const struct catalog *catalog, const struct provider *provider,
				  const char *name)
{
	for_each_nic (nic, catalog) {
		if (nic->provider == provider && strcmp(nic->name, name) == 0)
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
				 catalog_why_missing(name));
		} else if (!nic && *name) {
			line_add(&catalog->error, "there is no rail '%.64s'", name);
			return false;
		} else if (nic) {
			if (device ? device->rail_count == NAMED_RAILS_MAX
				   : catalog->device_count == DEVICES_MAX) {
				line_add(&catalog->error,
					 "the limits are %d rails a device and %d "
					 "devices",
					 NAMED_RAILS_MAX, DEVICES_MAX);
				return false;
			}
			device = device ? device : add_device(catalog, false);
			add_rail(catalog, device, nic);
		}
	}
	return true;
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
	return catalog->device_count;
}

static bool has_nics(const struct catalog *catalog, const struct provider *provider)
{
	for_each_nic (nic, catalog) {
		if (nic->provider == provider)
			return true;
	}
	return false;
}

static void explain_failure(struct catalog *catalog)
{
	struct line *error = &catalog->error;
	const struct provider *last = NULL;
	const char *filter = getenv("FI_PROVIDER");

	catalog->failure = error->length ? INIT_NO_RAILS : INIT_NO_PROVIDER;
	if (!error->length && *settings.provider)
		line_add(error, "RAILSCOPE_PROVIDER=%.64s matches no provider", settings.provider);
	else if (!error->length)
		line_add(error, "libfabric has no provider that reaches other hosts");
	if (filter && *filter)
		line_add(error, " with FI_PROVIDER=%.64s", filter);

	line_add(error, ". Correct or unset that; `railscope info` tells more. This host has");
	for_each_nic (nic, catalog) {
		if (nic->provider != last)
			line_add(error, "%s provider %s with", last ? ";" : "",
				 nic->provider->name);
		line_add(error, "%s %s", nic->provider == last ? "," : "", nic->name);
		last = nic->provider;
	}
	line_add(error, last ? "." : " none.");
}

/* Falling back to a slower provider would hide what one setting can mend. */
static bool all_rails_fit(struct catalog *catalog)
{
	for_each_nic (nic, catalog) {
		if (!nic->unfit || !times_listed(catalog, nic))
			continue;
		catalog->error = (struct line){0};
		line_add(&catalog->error, "rail %s: %s.", nic->name, nic->unfit);
		catalog->failure = INIT_NO_PROVIDER;
		catalog->provider = NULL;
		catalog->device_count = 0;
		return false;
	}
	return true;
}

bool catalog_load(struct catalog *catalog)
{
	*catalog = (struct catalog){.failure = INIT_RESOURCES};
	if (!nic_list_load(&catalog->found, wanted_family())) {
		line_add(&catalog->error, "out of memory while listing libfabric's providers");
		return false;
	}
	for (const struct provider *provider = providers; provider->name; provider++) {
		if (!provider_allowed(provider) || !has_nics(catalog, provider))
			continue;
		catalog->error = (struct line){0};
		if (*settings.rails ? group_as_named(catalog, provider)
				    : group_automatically(catalog, provider)) {
			catalog->provider = provider;
			return all_rails_fit(catalog);
		}
		catalog->device_count = 0;
	}
	explain_failure(catalog);
	return false;
}

void catalog_free(struct catalog *catalog)
{
	nic_list_free(&catalog->found);
	catalog->provider = NULL;
	catalog->device_count = 0;
}

const char *catalog_why_unused(const struct catalog *catalog, const struct nic *nic)
{
	if (times_listed(catalog, nic))
		return NULL;
	if (!provider_allowed(nic->provider))
		return *settings.provider ? "RAILSCOPE_PROVIDER names another provider"
					  : "its provider reaches only this host";
	if (catalog->provider && nic->provider != catalog->provider)
		return "another provider is in use";
	if (*settings.rails)
		return "RAILSCOPE_RAILS does not name it";
	if (!passes_filter(nic))
		return nic->provider->kind == PROVIDER_IP ? "NCCL_SOCKET_IFNAME leaves it out"
							  : "NCCL_IB_HCA leaves it out";
	return nic->loopback ? "loopback is used only where there is nothing else"
			     : "there are too many candidates; name the rails in RAILSCOPE_RAILS";
}

const char *catalog_why_missing(const char *interface)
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
