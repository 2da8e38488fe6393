/*
 * Which NICs are to blame for the paths that are down, whether or not anything is stuck. Each path
 * is charged to the end that has more against it, and to the link if neither has.
 */
#pragma once

#include "tools/why/leads.h"

/* One NIC of one host, in all its roles and processes. */
struct suspect_nic {
	const char *host; /* these two are interned */
	const char *rail;
	bool seen; /* by a process on its host */
	enum rail_suspicion suspicion;
	uint8_t condition;
	GHashTable *far_hosts; /* the set of those toward which a path of its is down */
};

struct rail_fault {
	const struct suspect_nic *nic;
	const struct suspect_nic *other_end; /* NULL, unless it is the link that is blamed */
	enum confidence confidence;
};

struct rail_faults {
	GHashTable *nics;
	GPtrArray *all; /* the surest first */
};

void rail_faults_find(struct rail_faults *faults, const struct evidence *evidence);
void rail_faults_release(struct rail_faults *faults);
