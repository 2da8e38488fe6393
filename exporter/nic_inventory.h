/*
 * Which of this host's NICs the exporter serves. Finding them asks no
 * driver, so it never blocks.
 */
#pragma once

#include "common/model.h"
#include "plugin/nics/watcher.h"

/* Jobs may name any interface, so those that only they ask for have a limit of their own. */
enum { NICS_BY_JOBS_MAX = 32, NICS_FOUND_MAX = NIC_WATCHES_MAX - NICS_BY_JOBS_MAX };

struct listed_nic {
	char device[NIC_DEVICE_BYTES];
	unsigned port;			 /* 0 for a network interface */
	char rail[RAIL_NAME_BYTES];	 /* what a job would call it */
	char rdma_rail[RAIL_NAME_BYTES]; /* of an interface, the RDMA device on the same function */
	char model[16];			 /* PCI vendor and device, as in 15b3:1021 */
	bool by_job;
	int watch;
	int64_t seen_at;
};

/* Set `sysfs` and `interval`; the rest starts out zeroed. */
struct nic_inventory {
	const char *sysfs; /* or "off" */
	int64_t interval;
	int64_t surveyed_at;
	unsigned omitted; /* for the limits, in the latest survey */
	unsigned count;
	struct listed_nic nics[NIC_WATCHES_MAX];
};

bool nic_inventory_is_on(const struct nic_inventory *inventory);
void nic_inventory_refresh(struct nic_inventory *inventory, const struct model *model);
