/* Completion queues, as ibv_create_cq makes them. */
#pragma once

#include "tests/nic/mlx5/card.h"

struct completions {
	struct ibv_cq verbs; /* its handle is its index on the card */
	uint64_t pinned;
	_Atomic unsigned users;
};

static inline struct completions *completions_of(struct ibv_cq *verbs)
{
	return (struct completions *)verbs;
}

int completions_poll(struct ibv_cq *verbs, int most, struct ibv_wc *results);

/* The NIC is locked for these two. The first may add to another process's queue. */
void completions_add(const struct nic *nic, uint32_t index, struct card_completion completion);
void completions_discard(const struct ibv_cq *verbs, uint32_t qp_number);
