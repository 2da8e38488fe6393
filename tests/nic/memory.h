/* Registered memory, and the NIC's access to it. */
#pragma once

#include "tests/nic/nic.h"

/* NULL unless the key is of that protection domain, covers the range and has all of `access`. */
const struct shared_mr *mr_find(const struct nic *nic, uint32_t pd, const struct ibv_sge *range,
				unsigned access);

/* Where this process has a byte of its own registration, or of any process's GPU memory. */
void *dma_address(const struct shared_mr *mr, uint64_t iova);
/* These reach any process's registration. They return false if that process has ended. */
bool dma_write(const struct shared_mr *to, uint64_t iova, const void *from, size_t size);
bool dma_read(const struct shared_mr *from, uint64_t iova, void *to, size_t size);
