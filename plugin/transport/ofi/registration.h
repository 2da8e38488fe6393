/* Turns a range of memory into libfabric's terms. */
#pragma once

#include "plugin/transport/ofi/iface.h"

struct fid_domain;

/* `key` counts only where the provider does not choose. Returns 0 or a libfabric error. */
int registration_open(const struct nic *nic, struct fid_domain *domain,
		      const struct memory_range *range, uint64_t key, struct fid_mr **registration);
