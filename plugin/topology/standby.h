/*
 * Which NICs a device borrows when its own fail. The choice rests on the host's build alone, and
 * not on names or on which links are up, so that like hosts agree: where a fabric's rails are
 * isolated, a standby is of use only if the peer has the same one.
 */
#pragma once

#include "plugin/topology/device.h"

enum { STANDBYS_MAX = 3 };

/* Has the devices lend their NICs to each other, in place of any earlier loans. */
void standbys_choose(struct device *devices, unsigned count);
/* For a merged device, whose `parts` are among the physical `devices`. */
void standbys_choose_for_merged(struct device *merged, const struct device *devices,
				unsigned count);
void standbys_copy(struct device *device, const struct device *from);
