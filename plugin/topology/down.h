/*
 * NICs that are down at init. One that has died keeps its place in a device, so that NCCL sees the
 * host as it sees the others, and the rail can join later. One that was never cabled must not.
 */
#pragma once

#include "plugin/topology/catalog.h"

/*
 * Before grouping: moves the InfiniBand and RoCE ports that are down, and that nothing calls for,
 * from `found` to `spare`. Fails only for memory.
 */
bool down_ports_sift(struct catalog *catalog);
/* For one of `spare`. */
const char *down_port_why_spare(const struct nic *nic);

/* False if every rail of every device is down, which `error` then says. */
bool down_leaves_a_rail(struct catalog *catalog);
/* Once the devices have their standbys. A process warns once of each NIC. */
void down_rails_warn(const struct catalog *catalog);
