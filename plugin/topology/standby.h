/* Which NICs a device borrows when its own fail. */
#pragma once

#include "plugin/topology/device.h"

enum { STANDBYS_MAX = 3 };

/* Adds them to the device, from the rails of `lenders`, which may include it. */
void standbys_choose(struct device *device, const struct device *lenders, unsigned count);
