/* What changed in the counters of a NIC, and of the one at the other end, from state files. */
#pragma once

#include <jansson.h>

#include "tools/why/evidence.h"

/* Both names may be untrusted. */
struct nic_key {
	const char *host;
	const char *rail;
};

/*
 * If `far` is zeroed, the other end is that of one of the NIC's worst paths, if any is down or
 * degraded. Adds one entry to a list of sentences, or nothing if no state file tells of either NIC.
 */
void nic_report_add(GPtrArray *lines, const struct evidence *evidence, struct nic_key near,
		    struct nic_key far);
/* The same as {suggests, summary, ends}, or JSON's null. */
json_t *nic_report_json(const struct evidence *evidence, struct nic_key near, struct nic_key far);
