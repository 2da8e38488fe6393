/* Sets the plugin's own books against what the callers saw. */
#ifndef RAILSCOPE_SIM_AUDIT_H
#define RAILSCOPE_SIM_AUDIT_H

#include "tests/sim/caller/host.h"

/* With all the connections of its host closed, its worker must hold nothing of theirs. */
void audit_pools(const struct rank *rank);
/* Every sound rail that has a sound counterpart must be in use, unless it is being damped. */
void audit_paths(const struct rank *rank, const struct rank *other);
/*
 * An epoch's end has stripes sent again, so a target may take writes in one epoch only. That shows
 * a missing revocation long before a write happens to arrive twice. `seen` is the target's, and
 * begins as 0.
 */
void audit_target(const struct rank *rank, unsigned rail, uint64_t *seen);
/* No failover may have been counted, unless a rail had a fault. */
void audit_blame(void);
/* After the last communicator has ended. */
void audit_counters(void);

#endif
