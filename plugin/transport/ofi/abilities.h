/* What each NIC can do beyond moving host memory, and how its provider must be treated. */
#pragma once

#include "plugin/transport/ofi/nic.h"

/*
 * Fills in each NIC from `gpu` on. `gpu_offers` is what libfabric offers with FI_HMEM; a NIC
 * that is to take GPU memory gets its info from there. Fails only for memory.
 */
bool abilities_assess(struct nic_list *list, const struct fi_info *gpu_offers);
