/* What changed in the counters of a NIC, and of the one at the other end, from state files. */
#pragma once

#include <jansson.h>

#include "tools/why/finding.h"
#include "tools/why/slowdown.h"

/* Both names may be untrusted. */
struct nic_key {
	const char *host;
	const char *rail;
};

/*
 * If `far` is zeroed, the other end is that of one of the NIC's worst paths, if any is down or
 * degraded. If `near` is, the network plays no part.
 */
struct nic_pair {
	struct nic_key near, far;
};

struct nic_pair nics_of_finding(const struct finding *finding);
struct nic_pair nics_of_slowdown(const struct slowdown *slowdown);

/* Adds one entry to a list of sentences, unless no state file tells of either NIC. Returns it. */
GPtrArray *nic_report_add(GPtrArray *lines, const struct evidence *evidence, struct nic_pair nics);
/* The same as {suggests, summary, ends}, or JSON's null. */
json_t *nic_report_json(const struct evidence *evidence, struct nic_pair nics);
