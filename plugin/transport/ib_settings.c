#include "plugin/transport/ib_settings.h"

#include <arpa/inet.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/util/environment.h"
#include "plugin/util/numbers.h"
#include "plugin/util/parse.h"

enum { TIMEOUT_MAX = 31, IPV4_BITS = 32, IPV6_BITS = 128 };

struct ib_settings ib_settings;

/* NCCL reads numbers as C does, so 0x60 and 0140 are both 96. */
static bool parse_number(const struct ib_setting *setting, const char *text)
{
	char *end;
	long long number = strtoll(text, &end, 0);
	bool automatic = setting->automatic && number == setting->automatic;

	if (end == text || end[strspn(end, " \t")])
		return false;
	if (automatic && *setting->fallback)
		number = strtoll(setting->fallback, NULL, 0);
	else if (!automatic && (number < setting->least || number > setting->most))
		return false;
	*setting->value = (int)number;
	return true;
}

/* NCCL's manual has 0, and all from 32 on, for no timeout. */
static bool parse_timeout(const struct ib_setting *setting, const char *text)
{
	if (!parse_number(setting, text))
		return false;
	if (*setting->value > TIMEOUT_MAX)
		*setting->value = 0;
	return true;
}

static bool parse_family(const struct ib_setting *setting, const char *text)
{
	bool v6 = strcmp(text, "AF_INET6") == 0;

	*setting->value = v6 ? AF_INET6 : AF_INET;
	return v6 || strcmp(text, "AF_INET") == 0;
}

/* The family has been read by now. */
static bool parse_range(const struct ib_setting *setting, const char *text)
{
	bool v4 = ib_settings.family == AF_INET;
	int width = v4 ? IPV4_BITS : IPV6_BITS;
	const char *slash = strchr(text, '/');
	struct address_range range;
	char base[64];

	(void)setting;
	if (!slash || !integer_parse(slash + 1, 0, width, &range.bits))
		return false;
	snprintf(base, sizeof(base), "%s%.*s", v4 ? "::ffff:" : "", (int)(slash - text), text);
	if (inet_pton(AF_INET6, base, &range.base) != 1 || v4 != IN6_IS_ADDR_V4MAPPED(&range.base))
		return false;
	range.bits += IPV6_BITS - width;
	ib_settings.range = range;
	return true;
}

static bool is_port_or_empty(const char *text)
{
	size_t length = strcspn(text, ",: ");

	return strspn(text, "0123456789") == length || strncmp(text, "-1", MAX(length, 2)) == 0;
}

/* The filter is applied as it stands. A port that is no number matches none. */
static bool check_filter(const struct ib_setting *setting, const char *text)
{
	(void)setting;
	for (const char *entry = text; *entry; entry += strspn(entry, ",")) {
		entry += strcspn(entry, ",:");
		if (*entry == ':' && !is_port_or_empty(entry + 1))
			return false;
		entry += strcspn(entry, ",");
	}
	return true;
}

#define NUMBER(field, from, to) parse_number, &ib_settings.field, .least = (from), .most = (to)

const struct ib_setting ib_setting_table[] = {
	{"NCCL_IB_DISABLE", "0", "Leave InfiniBand and RoCE ports unused.", IB_SCOPE_PROVIDER,
	 NUMBER(disable, 0, INT_MAX)},
	{"NCCL_IB_HCA", "", "The devices and ports to use.", IB_SCOPE_FILTER, check_filter,
	 .forms =
		 "names between commas, each with an optional port number, as in =mlx5_0:1,mlx5_1"},
	{"NCCL_IB_GID_INDEX", "", "The entry of a RoCE port's GID table to use.", IB_SCOPE_ROCE,
	 NUMBER(gid_index, 0, UINT8_MAX), .automatic = IB_UNSET},
	{"NCCL_IB_ROCE_VERSION_NUM", "2", "The RoCE version of the GID to choose.",
	 IB_SCOPE_GID_CHOICE, NUMBER(roce_version, 1, 2)},
	{"NCCL_IB_ADDR_FAMILY", "AF_INET", "The IP family of the GID to choose.",
	 IB_SCOPE_GID_CHOICE, parse_family, &ib_settings.family, .forms = "AF_INET or AF_INET6"},
	{"NCCL_IB_ADDR_RANGE", "", "The IP network of the GID to choose.", IB_SCOPE_GID_CHOICE,
	 parse_range,
	 .forms = "a network of NCCL_IB_ADDR_FAMILY's family, such as 10.1.0.0/16 or fd00::/64"},
	{"NCCL_IB_ROUTABLE_FLID_GID_INDEX", "1",
	 "Where an InfiniBand port has its GID for other subnets.", IB_SCOPE_INFINIBAND,
	 NUMBER(routable_gid_index, 0, UINT8_MAX)},
	{"NCCL_IB_PKEY", "0", "The index of the partition key to use.", IB_SCOPE_ANY,
	 NUMBER(pkey_index, 0, UINT16_MAX)},
	{"NCCL_IB_TC", "", "The traffic class on RoCE; otherwise the communicator's, or 0.",
	 IB_SCOPE_ROCE, NUMBER(traffic_class, 0, UINT8_MAX), .automatic = IB_UNSET},
	{"NCCL_IB_SL", "", "The service level; otherwise the communicator's traffic class, or 0.",
	 IB_SCOPE_ANY, NUMBER(service_level, 0, 15), .automatic = IB_UNSET},
	{"NCCL_IB_TIMEOUT", "20", "The NIC resends after 4.096 us times 2 to this power.",
	 IB_SCOPE_ANY, parse_timeout, &ib_settings.timeout, .most = INT_MAX},
	{"NCCL_IB_RETRY_CNT", "7", "How often the NIC resends.", IB_SCOPE_ANY,
	 NUMBER(retry_count, 0, 7)},
	{"NCCL_IB_PCI_RELAXED_ORDERING", "2", "Relaxed ordering on PCIe: 0 is off, 1 and 2 are on.",
	 IB_SCOPE_ANY, NUMBER(relaxed_ordering, 0, 2)},
	{"NCCL_IB_ADAPTIVE_ROUTING", "",
	 "Let switches route large writes freely; otherwise on for InfiniBand alone.", IB_SCOPE_ANY,
	 NUMBER(adaptive_routing, 0, 1), .automatic = IB_ROUTING_BY_LINK},
	{"NCCL_IB_AR_THRESHOLD", "8192", "The bytes above which a write counts as large.",
	 IB_SCOPE_ANY, NUMBER(adaptive_routing_threshold, 0, INT_MAX), .automatic = -2},
	{"NCCL_IB_QPS_PER_CONNECTION", "1", "The queue pairs that share a path's writes.",
	 IB_SCOPE_ANY, NUMBER(queue_pairs, 1, 128)},
	{0},
};

static bool malformed[COUNT_OF(ib_setting_table)];
static struct line texts[COUNT_OF(ib_setting_table)];

static const char *text_of(const struct ib_setting *setting)
{
	const struct line *text = &texts[setting - ib_setting_table];

	return text->length ? text->s : NULL;
}

void ib_settings_load(void)
{
	ib_settings = (struct ib_settings){0};
	for (const struct ib_setting *setting = ib_setting_table; setting->name; setting++) {
		texts[setting - ib_setting_table] = environment_text(setting->name);

		const char *text = text_of(setting);

		if (*setting->fallback)
			setting->parse(setting, setting->fallback);
		else if (setting->value)
			*setting->value = setting->automatic;
		malformed[setting - ib_setting_table] = text && !setting->parse(setting, text);
	}
}

const char *ib_setting_given(const struct ib_setting *setting)
{
	bool replaced = malformed[setting - ib_setting_table] && setting->scope != IB_SCOPE_FILTER;

	return replaced ? NULL : text_of(setting);
}

static void warn_of(const struct ib_setting *setting, const char *text)
{
	struct line line = {0};
	char shown[128];

	COPY_TEXT(shown, text);
	line_add(&line, "%s=%s is not understood: it takes ", setting->name, shown);
	if (setting->forms)
		line_add(&line, "%s", setting->forms);
	else if (setting->most == INT_MAX)
		line_add(&line, "a whole number from %d", setting->least);
	else
		line_add(&line, "a whole number from %d to %d", setting->least, setting->most);
	if (setting->scope == IB_SCOPE_FILTER)
		line_add(&line, ". The entry with that port matches nothing.");
	else
		line_add(&line, ". Using the default, %s.",
			 *setting->fallback ? setting->fallback : "unset");
	log_warn("%s", line.s);
}

void ib_settings_warn(void)
{
	for (const struct ib_setting *setting = ib_setting_table; setting->name; setting++) {
		const char *text = text_of(setting);

		if (text && malformed[setting - ib_setting_table])
			warn_of(setting, text);
	}
}

static const char *why_idle(enum ib_scope scope, struct ib_use use)
{
	bool for_roce = scope == IB_SCOPE_ROCE || scope == IB_SCOPE_GID_CHOICE;

	if (scope <= IB_SCOPE_FILTER && use.named_rails)
		return "RAILSCOPE_RAILS names the rails";
	if (scope == IB_SCOPE_PROVIDER && use.named_provider)
		return "RAILSCOPE_PROVIDER names the provider";
	if (scope <= IB_SCOPE_FILTER)
		return use.has_ports ? NULL : "this host has no active InfiniBand or RoCE port";
	if (!use.infiniband && !use.roce)
		return "no rail is an InfiniBand or RoCE port";
	if (scope == IB_SCOPE_INFINIBAND && !use.infiniband)
		return "it is for InfiniBand, and the rails are RoCE ports";
	if (for_roce && !use.roce)
		return "it is for RoCE, and the rails are InfiniBand ports";
	if (scope == IB_SCOPE_GID_CHOICE && ib_settings.gid_index != IB_UNSET)
		return "NCCL_IB_GID_INDEX names the GID";
	return NULL;
}

const char *ib_setting_why_idle(const char *name, struct ib_use use)
{
	for (const struct ib_setting *setting = ib_setting_table; setting->name; setting++) {
		if (strcmp(setting->name, name) == 0)
			return why_idle(setting->scope, use);
	}
	return "Railscope does not read it";
}
