/* Receive queues, shared or a queue pair's own. But for the first call, the NIC is locked. */
#pragma once

#include "tests/nic/mlx5/card.h"

struct receives {
	struct ibv_srq verbs; /* its handle is its index on the card */
	uint32_t max_sge;
	uint32_t taken; /* places, by receives whose completions have not been polled */
	uint64_t pinned;
	_Atomic unsigned users;
};

int receives_post_shared(struct ibv_srq *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

/* NULL if a limit is in the way. */
struct receives *receives_make(struct ibv_pd *pd, struct ibv_srq_attr size, uint64_t pinned);
void receives_free(struct receives *queue);
int receives_post(struct receives *queue, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

/* The rest may act on another process's queue pair. */

bool receives_ready(const struct nic *nic, const struct card_qp *qp);
/* Takes the next receive and completes it, with `wc.byte_len` bytes unless there are none. */
void receives_fill(const struct nic *nic, const struct card_qp *qp, struct ibv_wc wc,
		   const void *bytes);
void receives_flush(const struct nic *nic, const struct card_qp *qp);
