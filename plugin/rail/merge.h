/*
 * Devices that NCCL asks for by makeVDevice. They follow the catalog's own, and are only ever
 * appended, so merges_device() needs no lock. The caller keeps all other calls apart.
 */
#ifndef RAILSCOPE_RAIL_MERGE_H
#define RAILSCOPE_RAIL_MERGE_H

#include "plugin/rail/catalog.h"

struct merges {
	struct catalog *catalog;
	unsigned physical_count;
	_Atomic unsigned
		made_count;   /* physical and merged, whether the catalog counts them or not */
	uint64_t asked_alone; /* a bit for each device that NCCL "merged" with no other */
	uint64_t physical_digest;
	uint64_t parts[DEVICES_MAX]; /* of each merged device; they outlast a reload of the catalog
				      */
};

/* Returns the device's index, or -1 with the reason in the log. */
int merges_make(struct merges *merges, const int *devices, int count);
/* NULL if there is none such. */
const struct device *merges_device(const struct merges *merges, int index);

/*
 * When its last communicator has ended, NCCL either forgets the merged devices, and takes all that
 * it counts next for physical, or remembers them and never counts again; which, we cannot tell. So
 * merged devices stay, but go uncounted until they are asked for again.
 */
void merges_uncount(struct merges *merges);
/* After each load of the catalog: makes them again, uncounted, if its devices are as they were. */
void merges_restore(struct merges *merges);

#endif
