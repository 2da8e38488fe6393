/* What a change of a NIC's counters suggests. docs/nics.md has the rules as a table. */
#pragma once

#include "nic_counters.h"

/* clang-format off */
#define NIC_CAUSES(X) \
	X(NIC_CAUSE_UNKNOWN,    "unknown") /* there are no two readings to compare */ \
	X(NIC_CAUSE_NONE,       "none") \
	X(NIC_CAUSE_ADAPTER,    "nic") \
	X(NIC_CAUSE_DISABLED,   "disabled") \
	X(NIC_CAUSE_CABLE,      "cable") \
	X(NIC_CAUSE_PCIE,       "pcie") \
	X(NIC_CAUSE_MANAGER,    "subnet_manager") \
	X(NIC_CAUSE_SWITCH,     "switch") \
	X(NIC_CAUSE_CONGESTION, "congestion")

VOCABULARY(nic_cause, NIC_CAUSES, NIC_CAUSE_COUNT)
/* clang-format on */

struct nic_verdict {
	enum nic_cause cause;
	bool at_near, at_far; /* the ends that show it */
};

/* For the two ends of a path. `far` may be NULL. */
struct nic_verdict nic_judge(const struct nic_change *near, const struct nic_change *far);

static inline bool nic_has_slowed(const struct nic_change *change)
{
	return change->link.mbps && change->link.mbps < change->earlier_mbps;
}
