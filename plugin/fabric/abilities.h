/* What a provider can do beyond moving host memory, and what it must be told. */
#ifndef RAILSCOPE_FABRIC_ABILITIES_H
#define RAILSCOPE_FABRIC_ABILITIES_H

#include "plugin/fabric/nic.h"

struct fid_ep;

/*
 * Fills in each NIC's `gpu` and `unfit`. `gpu_offers` is what libfabric offers with FI_HMEM; a NIC
 * that is to take GPU memory gets its info from there. Fails only for memory.
 */
bool abilities_assess(struct nic_list *list, const struct fi_info *gpu_offers);

/* Sets the options of an endpoint that is not yet enabled. Returns 0 or a libfabric error. */
int abilities_apply(const struct nic *nic, struct fid_ep *ep);

#endif
