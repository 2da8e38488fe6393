/* Forms one provider's NICs into devices: as RAILSCOPE_RAILS says, or else automatically. */
#pragma once

#include "plugin/topology/catalog.h"

/* Fills the catalog's devices from its `found`. A failure is explained in its `error`. */
bool grouping_form(struct catalog *catalog, const struct provider *provider);
/* NULL if a device has the NIC. Otherwise why not, if its provider is the one in use. */
const char *grouping_why_unused(const struct catalog *catalog, const struct nic *nic);
/* For a network interface that is not in the catalog: why libfabric does not offer it. */
const char *grouping_why_missing(const char *interface);
