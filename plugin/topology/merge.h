/*
 * Devices that NCCL asks for by makeVDevice. They follow the catalog's own, and are only ever
 * appended, so merges_device() needs no lock. The caller keeps all other calls apart.
 */
#pragma once

#include "plugin/topology/catalog.h"
#include "plugin/topology/nccl_name.h"

struct merges {
	struct catalog *catalog;
	unsigned physical_count;
	unsigned former_count; /* the most devices that an earlier load of the catalog came to */
	int abi;	       /* NCCL's, which the caller sets before merges_restore() */
	_Atomic unsigned
		made_count;   /* physical and merged, whether the catalog counts them or not */
	uint64_t asked_alone; /* a bit for each device that NCCL "merged" with no other */
	uint64_t physical_digest;
	char nccl_names[DEVICES_MAX][NCCL_NAME_BYTES];
	uint64_t parts[DEVICES_MAX]; /* of each merged device; they outlast a reload of the catalog
				      */
};

/* Returns the device's index, or -1 with the reason in the log. */
int merges_make(struct merges *merges, const int *devices, int count);
/*
 * NULL if there is none such. An NCCL that keeps the plugin loaded keeps its first count of devices
 * too, so a number whose NIC has died since stands for another device. NCCL knows that by its name.
 */
const struct device *merges_device(const struct merges *merges, int index);
/*
 * The merged device that has this one as a part, or else this one. NCCL 2.27 to 2.30.4 hide the
 * parts only from a process's first communicator, and a part alone has less to fail over to.
 */
const struct device *merges_whole_of(const struct merges *merges, const struct device *part);

/*
 * When its last communicator has ended, NCCL either forgets the merged devices, and takes all that
 * it counts next for physical, or remembers them and never counts again; which, we cannot tell. So
 * merged devices stay, but go uncounted until they are asked for again.
 */
void merges_uncount(struct merges *merges);
/* After each load of the catalog: makes them again, uncounted, if its devices are as they were. */
void merges_restore(struct merges *merges);
