/* What the kernel tells of a rail's network interface. */
#pragma once

#include "tools/check/protocol.h"

/* Goes by the rail's name, and fills in its MTU, attachment, address and subnet. */
void interface_describe(struct rail_profile *rail);
