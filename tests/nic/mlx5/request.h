/* A work request of a send queue. All calls need the process's lock. */
#pragma once

#include "tests/nic/mlx5/qp.h"

struct request {
	struct request *next;
	struct pair *pair;
	struct ibv_send_wr wr; /* its two pointers are not valid */
	struct ibv_sge parts[CARD_SGES];
	uint32_t length, psn;

	int64_t posted_ns, due_ns;
	unsigned rnr_tries;
	bool delivered; /* and only the answer is still to come */
	enum ibv_wc_status status;
	char inline_data[];
};

static inline bool request_is_write(const struct request *request)
{
	return request->wr.opcode == IBV_WR_RDMA_WRITE ||
	       request->wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static inline bool request_has_imm(const struct request *request)
{
	return request->wr.opcode == IBV_WR_SEND_WITH_IMM ||
	       request->wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

/* The sequence number that follows its last packet's. */
uint32_t request_next_psn(const struct request *request);
/* Its memory in one piece, until the next call. NULL if a key is no longer good. */
void *request_memory(struct request *request);
/* Completes it if it is signalled or has failed, and frees it. No NIC is locked. */
void request_end(struct request *request, enum ibv_wc_status status);
