/* Chooses the provider, and holds the devices that NCCL sees. */
#pragma once

#include "plugin/topology/device.h"
#include "plugin/util/log.h"

enum { DEVICES_MAX = 64 };

struct catalog {
	struct nic_list found;
	struct nic_list spare;		 /* ports that are down, and that no device is to have */
	const struct provider *provider; /* NULL after a failure */
	_Atomic unsigned device_count;	 /* it grows with merges, while other threads read it */
	struct device devices[DEVICES_MAX];

	struct line nccl_settings; /* what was put into the environment for NCCL, and why */

	enum init_failure failure;
	struct line error; /* the cause, what does exist, and the remedy */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): takes a name */
#define for_each_nic(item, catalog) \
	for (const struct nic *item = (catalog)->found.nics; \
	     item < (catalog)->found.nics + (catalog)->found.count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Follows the settings as last loaded. Call catalog_free() after a failure too. */
bool catalog_load(struct catalog *catalog);
void catalog_free(struct catalog *catalog);

/* For one of `found`: why no device has it, or NULL if one does. */
const char *catalog_why_unused(const struct catalog *catalog, const struct nic *nic);
