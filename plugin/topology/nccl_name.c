#include "plugin/topology/nccl_name.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/util/name_filter.h"

enum { FIRST_ABI_WITH_PREFIX = 11 };

static void spell(char spelling[NCCL_NAME_BYTES], const char *name, bool prefixed)
{
	snprintf(spelling, NCCL_NAME_BYTES, "%s%s", prefixed ? NCCL_NAME_PREFIX : "", name);
}

/* It has whole names, each with an optional ":port", between commas and semicolons. */
static bool force_merge_has(const char *spelling)
{
	const char *entry = getenv("NCCL_NET_FORCE_MERGE") ?: "";

	for (; *entry; entry += strcspn(entry, ",;")) {
		entry += strspn(entry, ",;");

		size_t length = strcspn(entry, ",;:");

		if (length == strlen(spelling) && strncmp(entry, spelling, length) == 0)
			return true;
	}
	return false;
}

/* A filter that excludes a device has named it too. */
static bool bootstrap_filter_has(const char *spelling)
{
	const char *enabled = getenv("NCCL_OOB_NET_ENABLE") ?: "0";
	const char *filter = getenv("NCCL_OOB_NET_IFNAME") ?: "";

	filter += *filter == '^';
	return strtol(enabled, NULL, 0) && *filter && name_filter_passes(filter, spelling);
}

static bool wants_prefix(const char *name, const char *prefixed, int abi)
{
	if (force_merge_has(name) || force_merge_has(prefixed))
		return !force_merge_has(name);
	if (bootstrap_filter_has(name) || bootstrap_filter_has(prefixed))
		return !bootstrap_filter_has(name);
	return abi >= FIRST_ABI_WITH_PREFIX;
}

void nccl_name_choose(char chosen[NCCL_NAME_BYTES], const char *name, int abi)
{
	char prefixed[NCCL_NAME_BYTES];

	spell(prefixed, name, true);
	spell(chosen, name, wants_prefix(name, prefixed, abi));
}

bool nccl_name_is_force_merged(const char *name)
{
	char prefixed[NCCL_NAME_BYTES];

	spell(prefixed, name, true);
	return force_merge_has(name) || force_merge_has(prefixed);
}
