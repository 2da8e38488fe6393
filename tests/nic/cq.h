#pragma once

#include "tests/nic/nic.h"

/* The NIC is locked. The queue may be another process's. */
void cq_add(const struct nic *nic, uint32_t number, const struct completion *completion);
/* rdma-core holds a spin lock from the start of a poll to its end, which `call` would take too. */
void cq_expect_no_poll(struct ibv_cq *cq, const char *call);
