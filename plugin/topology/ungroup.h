/*
 * NCCL fails its init unless each name in NCCL_NET_FORCE_MERGE is a device. So a rail that is named
 * there leaves its group and becomes a device of its own, which NCCL then merges as it was told.
 */
#pragma once

#include "plugin/topology/catalog.h"

/* New devices follow the others, whose numbers stay. */
void ungroup_force_merged_rails(struct catalog *catalog);
