/* Registered memory, and the NIC's access to it. */
#pragma once

#include "tests/nic/nic.h"

/* How many things have been made in it and not destroyed. */
_Atomic unsigned *pd_users(struct ibv_pd *pd);

uint64_t whole_pages(uint64_t bytes);
/* Returns false if the limit on locked memory is in the way. The NIC is locked for both. */
bool memory_pin(const struct nic *nic, uint64_t bytes);
void memory_unpin(const struct nic *nic, uint64_t bytes);
bool cpu_can_read(char *byte);

bool mr_exists(const struct nic *nic, uint32_t key);
/* NULL unless the key is of that protection domain, covers the range and has all of `access`. */
const struct shared_mr *mr_find(const struct nic *nic, uint32_t pd, const struct ibv_sge *range,
				unsigned access);

bool gpu_fault_strikes(const struct nic *nic, const struct shared_mr *mr, enum gpu_fault fault);
/* Where the NIC finds a byte of one of this process's own registrations. */
void *dma_local(const struct nic *nic, const struct shared_mr *mr, uint64_t iova);
/* These reach any process's registration. They return false if that process has ended. */
bool dma_write(const struct nic *nic, const struct shared_mr *to, uint64_t iova, const void *from,
	       size_t size);
bool dma_read(const struct nic *nic, const struct shared_mr *from, uint64_t iova, void *to,
	      size_t size);
