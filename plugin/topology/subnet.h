/* Several NICs in one IPv4 subnet, which Linux treats as one unless it is told otherwise. */
#pragma once

#include "plugin/topology/catalog.h"

/* All that must change, with this NIC as the example. */
void subnet_add_remedy(struct line *line, const char *interface, const char *address);

/*
 * Warns once for each subnet in which a rail's traffic would leave or arrive by another NIC. No
 * probe can tell: the first may never be answered, and the second passes.
 */
void subnets_warn(const struct catalog *catalog);
