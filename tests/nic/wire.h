/*
 * Carries work requests to other NICs, or fails to. There is no thread: a request is tried when
 * it is posted, and again whenever its process polls any completion queue. All calls need the
 * process's lock.
 */
#pragma once

#include "tests/nic/device.h"
#include "tests/nic/efadv.h"

/* A send, a write or a read. */
struct work {
	struct work *next;
	struct qp *qp;
	uint64_t wr_id;
	enum ibv_wr_opcode opcode;
	uint32_t imm_data;
	struct ibv_sge parts[EFA_SEND_SGES];
	size_t part_count; /* 0 for inline data */
	char inline_data[EFA_INLINE_BYTES];
	uint32_t length;

	struct nic *to;
	uint32_t remote_qpn, remote_qkey;
	uint32_t rkey;
	uint64_t remote_address;

	int64_t due_ns, unanswered_since_ns;
	unsigned rnr_tries;
	bool placed_early;
	bool delivered; /* and only its acknowledgement is still to come */
	enum efa_status status;
};

static inline bool work_is_send(const struct work *work)
{
	return work->opcode == IBV_WR_SEND || work->opcode == IBV_WR_SEND_WITH_IMM;
}

/* Takes over a request that came from malloc. */
void wire_post(struct work *work);
void wire_progress(void);
void wire_cancel(const struct qp *qp);
/* In the child of a fork. */
void wire_disown(void);
