/* Address handles. EFA keeps one on the NIC for each GID in a protection domain. */
#pragma once

#include "tests/nic/nic.h"

struct ah {
	struct ibv_ah verbs; /* its handle is its number on the NIC */
	struct nic *remote;
};

/* Returns its number, or AH_UNKNOWN. The NIC is locked. */
uint16_t ah_find(const struct nic *nic, uint32_t pd, const union ibv_gid *gid);
