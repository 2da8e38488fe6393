/*
 * What `verbs;ofi_rxm` needs that libfabric's interface cannot ask for; docs/verbs.md has the
 * reasons. rdma-core is found at run time, so that a host without it can still load the plugin.
 */
#pragma once

#include <dlfcn.h>

#include "plugin/transport/ofi/nic.h"

/* Points the member of `table` that has a function's name at it, and is false if there is none. */
#define FIND_FUNCTION(library, table, name) \
	(((table).name = (typeof(&(name)))dlsym(library, #name)) != NULL)

/*
 * A flag for registering that libfabric uses itself, at this value from 1.17 to 2.6, and does not
 * publish. The cache would keep memory pinned, and its key good, after it has been deregistered.
 */
#define VERBS_BYPASS_CACHE (UINT64_C(1) << 60)

/* The peers for which RxM's completion queues fit this host's NICs, or 0 if its default does. */
int verbs_fitting_universe(void);

/* librdmacm, if this is a NIC of the verbs provider, which has loaded it. Otherwise NULL. */
void *verbs_library(const struct nic *nic);
/* What the provider will pin for each endpoint once that is in use. 0 for other providers. */
size_t verbs_endpoint_bytes(const struct nic *nic);
