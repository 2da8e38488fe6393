/* `railscope info`: what the plugin would find here, by the plugin's own discovery code. */
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/options.h"
#include "plugin/topology/catalog.h"
#include "plugin/topology/down.h"
#include "plugin/topology/grouping.h"
#include "plugin/transport/ib_settings.h"
#include "plugin/transport/ports.h"
#include "plugin/util/numbers.h"
#include "plugin/util/settings.h"
#include "tools/commands.h"
#include "tools/report.h"
#include "tools/run/bypass.h"
#include "tools/run/nccl_conf.h"
#include "tools/run/rank.h"
#include "version.h"

static const char about[] =
	"Usage: railscope info [OPTION]...\n"
	"Shows the providers, devices, rails and settings that a job started with this "
	"environment\n"
	"and NCCL's configuration files would get, and why each other interface is unused. Exits\n"
	"with 1 if the plugin would warn or fail.\n";

static json_t *warnings;

static void keep_warning(const char *warning)
{
	json_array_append_new(warnings, report_text(warning));
}

/* No provider that may be chosen has a `caution`, but readers of the JSON may look for it. */
static json_t *providers_json(const struct catalog *catalog)
{
	json_t *list = json_array();

	for (const struct provider *provider = providers; provider->name; provider++) {
		json_t *domains = json_array();

		for (unsigned i = 0; i < catalog->found.count; i++)
			if (catalog->found.nics[i].provider == provider)
				json_array_append_new(domains,
						      report_text(catalog->found.nics[i].name));
		json_array_append_new(list, json_pack("{ss sb so sn}", "name", provider->name,
						      "in_use", provider == catalog->provider,
						      "domains", domains, "caution"));
	}
	return list;
}

static json_t *ability_json(const char *why_not)
{
	return json_pack("{sb ss?}", "on", !why_not, "why_not", why_not);
}

static json_t *rail_json(const struct rail_spec *rail, enum rail_role role)
{
	const struct nic *nic = rail->nic;

	return json_pack("{ss ss ss ss sI ss?}", "name", rail->label, "role", rail_role_name(role),
			 "condition",
			 rail_condition_name(nic->down ? CONDITION_LINK_DOWN : CONDITION_READY),
			 "address", nic->address, "link_mbps", (json_int_t)nic->speed_mbps,
			 "pci_path", nic->pci_path);
}

static json_t *rails_json(const struct device *device, enum rail_role role)
{
	json_t *list = json_array();

	for (unsigned i = 0; i < device->rail_count + device->standby_count; i++)
		if (device_role(device, i) == role)
			json_array_append_new(list, rail_json(&device->rails[i], role));
	return list;
}

static json_t *device_json(const struct device *device)
{
	const struct rail_spec *anchor = device_anchor(device);
	uint32_t limit = device_false_limit_mbps(device);
	struct gpu_abilities gpu = device_gpu_abilities(device);

	return json_pack(
		"{sI ss sb ss? ss? sI so? so so ss so so}", "index", (json_int_t)device->index,
		"name", device->name, "probes_decide", device->guessed, "gpu",
		*anchor->site.gpu ? anchor->site.gpu : NULL, "pci_path", anchor->nic->pci_path,
		"speed_mbps", (json_int_t)device_speed_mbps(device), "nccl_limit_mbps",
		limit ? json_integer(limit) : NULL, "gpudirect", ability_json(gpu.no_direct),
		"dmabuf", ability_json(gpu.no_dmabuf), "protection",
		protection_name(device_protection(device)), "rails", rails_json(device, ROLE_OWN),
		"standbys", rails_json(device, ROLE_STANDBY));
}

static json_t *devices_json(const struct catalog *catalog)
{
	json_t *list = json_array();

	for (unsigned i = 0; i < catalog->device_count; i++)
		json_array_append_new(list, device_json(&catalog->devices[i]));
	return list;
}

/* Several providers offer one interface. What counts is whether the best of them uses it. */
static const struct nic *best_offer(const struct catalog *catalog, const char *name)
{
	const struct nic *best = NULL;

	for (unsigned i = 0; i < catalog->found.count; i++) {
		const struct nic *nic = &catalog->found.nics[i];

		if (!strcmp(nic->name, name) && (!best || nic->provider == catalog->provider))
			best = nic;
	}
	return best;
}

static void add_unused(json_t *list, const char *name, const char *reason)
{
	if (reason)
		json_array_append_new(
			list, json_pack("{so ss}", "name", report_text(name), "reason", reason));
}

static json_t *unused_json(const struct catalog *catalog)
{
	struct if_nameindex *interfaces = if_nameindex();
	json_t *list = json_array();

	for (unsigned i = 0; i < catalog->found.count; i++) {
		const struct nic *nic = &catalog->found.nics[i];

		if (nic == best_offer(catalog, nic->name))
			add_unused(list, nic->name, catalog_why_unused(catalog, nic));
	}
	for (unsigned i = 0; i < catalog->spare.count; i++)
		add_unused(list, catalog->spare.nics[i].name,
			   down_port_why_spare(&catalog->spare.nics[i]));
	for (const struct if_nameindex *one = interfaces; one && one->if_name; one++)
		if (!best_offer(catalog, one->if_name))
			add_unused(list, one->if_name, grouping_why_missing(one->if_name));
	if (interfaces)
		if_freenameindex(interfaces);
	return list;
}

/* `source` is the variable that gave the value, or NULL. */
static json_t *setting_json(const char *name, const char *value, const char *source)
{
	const char *file = source ? nccl_conf_origin(source) : NULL;

	return json_pack("{ss so ss? so?}", "name", name, "value", report_text(value), "source",
			 source, "file", file ? report_text(file) : NULL);
}

static json_t *with_help(json_t *setting, const char *fallback, const char *help)
{
	json_object_update_new(setting, json_pack("{ss ss}", "default", fallback, "help", help));
	return setting;
}

static json_t *settings_json(void)
{
	json_t *list = json_array();

	for (const struct setting *setting = setting_table; setting->name; setting++) {
		const struct setting_in_effect *effect = setting_in_effect(setting);

		json_array_append_new(
			list, with_help(setting_json(setting->name, effect->text, effect->source),
					setting->fallback, setting->help));
	}
	return list;
}

static bool bears_on_plugin(const char *name)
{
	static const char *const prefixes[] = {
		"NCCL_NET",   "NCCL_SOCKET_",	      "NCCL_OOB_NET_",
		"NCCL_PROTO", "NCCL_PROFILER_PLUGIN", "NCCL_CONF_FILE",
		"FI_"};

	for (size_t i = 0; i < COUNT_OF(prefixes); i++)
		if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
			return true;
	return false;
}

/* Before the catalog is loaded, which adds some of its own. */
static json_t *other_settings_json(void)
{
	json_t *list = json_array();

	for (char **entry = environ; *entry; entry++) {
		struct text name = text_safe(*entry, strcspn(*entry, "="));
		const char *value = strchr(*entry, '=');

		if (value && bears_on_plugin(name.s))
			json_array_append_new(list, setting_json(name.s, value + 1, name.s));
	}
	return list;
}

static bool has_verbs_port(void)
{
	struct active_port ports[ACTIVE_PORTS_MAX];

	for (unsigned i = 0, count = ports_list_active(ports); i < count; i++)
		if (!strcmp(ports[i].provider, "verbs"))
			return true;
	return false;
}

static struct ib_use ib_use_of(const struct catalog *catalog)
{
	struct ib_use use = {.has_ports = has_verbs_port(),
			     .named_provider = *settings.provider,
			     .named_rails = *settings.rails};

	for_each_nic (nic, catalog) {
		if (nic->provider->back_end != BACK_END_VERBS || catalog_why_unused(catalog, nic))
			continue;
		use.roce |= nic->roce;
		use.infiniband |= !nic->roce;
	}
	return use;
}

/* Without a verbs rail, the defaults are of no interest. */
static json_t *ib_settings_json(struct ib_use use)
{
	json_t *list = json_array();

	for (const struct ib_setting *setting = ib_setting_table; setting->name; setting++) {
		const char *given = ib_setting_given(setting);

		if (ib_setting_why_idle(setting->name, use) ||
		    !(given || use.infiniband || use.roce))
			continue;
		json_array_append_new(
			list, with_help(setting_json(setting->name, given ?: setting->fallback,
						     given ? setting->name : NULL),
					setting->fallback, setting->help));
	}
	return list;
}

static json_t *idle_settings_json(struct ib_use use)
{
	json_t *list = json_array();

	for (char **entry = environ; *entry; entry++) {
		size_t length = strcspn(*entry, "=");
		char name[128];

		copy_printable(name, sizeof(name), *entry, length);
		if (!strncmp(name, "NCCL_IB_", strlen("NCCL_IB_")) && strlen(*entry) > length + 1)
			add_unused(list, name, ib_setting_why_idle(name, use));
	}
	return list;
}

static const char *string_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static void print_provider(const json_t *provider)
{
	const json_t *domains = json_object_get(provider, "domains");
	bool in_use = json_is_true(json_object_get(provider, "in_use"));
	const json_t *domain;
	size_t index;

	printf("  %-14s %s", string_of(provider, "name"),
	       in_use			  ? "in use "
	       : json_array_size(domains) ? "present"
					  : "absent");
	json_array_foreach (domains, index, domain)
		printf("%s%s", index ? ", " : "  ", json_string_value(domain));
	putchar('\n');
}

static struct text rate_of(const json_t *object, const char *key)
{
	return text_bit_rate(json_number_value(json_object_get(object, key)) * 125e3);
}

static void print_place(const json_t *device)
{
	const char *gpu = string_of(device, "gpu");
	const char *pci_path = string_of(device, "pci_path");

	if (gpu)
		printf("    serves the GPU at %s\n", gpu);
	if (pci_path)
		printf("    NCCL places it at %s\n", pci_path);
	if (json_is_integer(json_object_get(device, "nccl_limit_mbps")))
		printf("    NCCL plans with that one PCI link's %s, not with %s "
		       "(docs/topology.md)\n",
		       rate_of(device, "nccl_limit_mbps").s, rate_of(device, "speed_mbps").s);
}

static void print_gpu_abilities(const json_t *device)
{
	const char *no_direct = string_of(json_object_get(device, "gpudirect"), "why_not");
	const char *no_dmabuf = string_of(json_object_get(device, "dmabuf"), "why_not");

	if (no_direct)
		printf("    GPUDirect and dmabuf are off: %s\n", no_direct);
	else if (no_dmabuf)
		printf("    GPUDirect is on, and dmabuf is off: %s\n", no_dmabuf);
	else
		puts("    GPUDirect and dmabuf are on");
}

static void print_rails(const json_t *rails)
{
	const json_t *rail;
	size_t index;

	json_array_foreach (rails, index, rail) {
		const char *pci_path = string_of(rail, "pci_path");
		bool down = strcmp(string_of(rail, "condition"),
				   rail_condition_name(CONDITION_READY)) != 0;

		printf("    %-12s %-20s %11s  %s%s%s\n", string_of(rail, "name"),
		       string_of(rail, "address"), down ? "down" : rate_of(rail, "link_mbps").s,
		       pci_path ? basename(pci_path) : "", pci_path ? "  " : "",
		       string_of(rail, "role"));
	}
}

static void print_protection(const json_t *device)
{
	const char *protection = string_of(device, "protection");

	if (strcmp(protection, protection_name(PROTECTION_BORROWING)) == 0)
		puts("    borrowing: its own rails are down, so it would run on its standbys");
	else if (strcmp(protection, protection_name(PROTECTION_UNPROTECTED)) == 0)
		printf("    unprotected: it has no working NIC to fail over to%s\n",
		       settings.standby ? "" : ", and RAILSCOPE_STANDBY is off");
}

static void print_device(const json_t *device)
{
	printf("  device %d: %s%s\n", (int)json_integer_value(json_object_get(device, "index")),
	       string_of(device, "name"),
	       json_is_true(json_object_get(device, "probes_decide"))
		       ? " (found automatically; probes decide which rails work)"
		       : "");
	print_rails(json_object_get(device, "rails"));
	print_rails(json_object_get(device, "standbys"));
	print_protection(device);
	print_place(device);
	print_gpu_abilities(device);
}

static void print_unused(const json_t *unused)
{
	printf("  %-14s %s\n", string_of(unused, "name"), string_of(unused, "reason"));
}

static void print_idle_setting(const json_t *idle)
{
	printf("  %-31s %s\n", string_of(idle, "name"), string_of(idle, "reason"));
}

static void print_setting_in(int name_width, const json_t *setting)
{
	const char *name = string_of(setting, "name");
	const char *value = string_of(setting, "value");
	const char *source = string_of(setting, "source");

	printf("  %-*s %-20s ", name_width, name, *value ? value : "(automatic)");
	if (string_of(setting, "file"))
		printf("from %s\n", string_of(setting, "file"));
	else if (source && strcmp(source, name) != 0)
		printf("from %s\n", source);
	else
		puts(source ? "set" : "default");
}

static void print_setting(const json_t *setting)
{
	print_setting_in(26, setting);
}

static void print_nccl_setting(const json_t *setting)
{
	print_setting_in(31, setting);
}

static void print_warning(const json_t *warning)
{
	printf("  %s\n", json_string_value(warning));
}

static void print_section(const json_t *info, const char *key, const char *heading,
			  void (*print)(const json_t *))
{
	const json_t *list = json_object_get(info, key);
	const json_t *item;
	size_t index;

	if (json_array_size(list))
		printf("\n%s\n", heading);
	json_array_foreach (list, index, item)
		print(item);
}

static void print_info(const json_t *info)
{
	printf("Railscope %s on libfabric %s\n", string_of(info, "version"),
	       string_of(info, "libfabric"));
	print_section(info, "providers", "Providers, best first", print_provider);
	print_section(info, "devices", "Devices and their rails", print_device);
	print_section(info, "unused", "Unused interfaces", print_unused);
	print_section(info, "settings", "Settings", print_setting);
	print_section(info, "ib_settings", "NCCL's settings for InfiniBand and RoCE",
		      print_nccl_setting);
	print_section(info, "other_settings", "Other settings of NCCL and libfabric",
		      print_nccl_setting);
	print_section(info, "without_effect", "Set, but without effect here", print_idle_setting);
	if (string_of(info, "sets_for_nccl"))
		printf("\nThe plugin sets for NCCL\n  %s\n", string_of(info, "sets_for_nccl"));
	if (string_of(info, "bypass"))
		printf("\nA job would bypass the plugin\n  %s\n", string_of(info, "bypass"));
	print_section(info, "warnings", "Warnings", print_warning);
	if (string_of(info, "error"))
		printf("\nThe plugin would not start\n  %s\n", string_of(info, "error"));
}

int info_main(int argc, char **argv)
{
	static struct catalog catalog;
	bool as_json = false;
	const struct option_row rows[] = {
		{"json", NULL, option_flag, &as_json, .help = "report as JSON"},
		{0},
	};
	int status;

	if (!options_read(argc, argv, about, rows, &status))
		return status;
	warnings = json_array();
	rank_divert_warnings(keep_warning);
	log_use(rank_log);
	nccl_conf_load(keep_warning);
	settings_load();

	json_t *others = other_settings_json();
	struct text bypass = bypass_reason();
	bool starts = catalog_load(&catalog);
	struct ib_use use = ib_use_of(&catalog);
	json_t *info = json_pack(
		"{ss ss so so so so so so so ss? ss? so so?}", "version", RAILSCOPE_VERSION,
		"libfabric", text_libfabric(catalog.found.libfabric_version).s, "providers",
		providers_json(&catalog), "devices", devices_json(&catalog), "unused",
		unused_json(&catalog), "settings", settings_json(), "ib_settings",
		ib_settings_json(use), "other_settings", others, "without_effect",
		idle_settings_json(use), "bypass", *bypass.s ? bypass.s : NULL, "sets_for_nccl",
		catalog.nccl_settings.length ? catalog.nccl_settings.s : NULL, "warnings", warnings,
		"error", starts ? NULL : report_text(catalog.error.s));

	status = starts && !json_array_size(warnings) ? EXIT_FINE : EXIT_PROBLEM;
	catalog_free(&catalog);
	if (as_json) {
		report_json(info);
	} else {
		print_info(info);
		json_decref(info);
	}
	return status;
}
