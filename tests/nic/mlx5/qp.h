/* Reliable connected (RC) and unreliable datagram (UD) queue pairs. */
#pragma once

#include "tests/nic/mlx5/receives.h"

/* What only its own process needs of a queue pair. */
struct pair {
	struct ibv_qp verbs;
	struct nic *nic;
	struct card_qp *shared;
	struct receives *receives; /* NULL if it has none */
	struct ibv_qp_cap cap;
	bool signals_all;
	uint64_t pinned;
	unsigned unacknowledged_events;

	uint32_t sends;	     /* places taken in the send queue */
	uint32_t unreported; /* requests that have ended since the last completion */
	uint32_t next_psn;
	uint8_t timeout, retry_count, rnr_retry, reads;
	bool has_written;

	struct request *first, *last; /* those that have not ended */
	int64_t retry_at_ns, unanswered_since_ns;
	struct pair *next_busy;
	bool busy;
};

static inline struct pair *pair_of(struct ibv_qp *verbs)
{
	return (struct pair *)verbs;
}

int pair_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int pair_post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
/* Among this process's; NULL if there is none. It needs the process's lock. */
struct pair *pair_find(const struct nic *nic, uint32_t number);
/* Moves any process's queue pair to the error state. The NIC is locked. */
void pair_break(const struct nic *nic, struct card_qp *qp);
