/* A driver's own statistics, which sysfs does not have. Reading them needs no privilege. */
#pragma once

#include "plugin/nics/sources.h"

/*
 * Adds the sources of HOME_ETHTOOL that the interface has. `index` is what sysfs gives for it: a
 * sysfs from another network namespace may show a different interface under the same name.
 */
void ethtool_read(const char *interface, uint64_t index, struct source_values *values);
