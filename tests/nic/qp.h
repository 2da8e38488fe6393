/* EFA's reliable datagram (SRD) queue pairs. */
#pragma once

#include "tests/nic/nic.h"

enum { RNR_RETRY_FOR_EVER = 7 };

struct qp {
	struct ibv_qp_ex verbs;
	struct nic *nic;
	struct ibv_qp_cap cap;
	uint32_t sends, receives; /* each keeps its place until its completion has been polled */
	uint8_t rnr_retry;
	struct work *batch, *building; /* from ibv_wr_start to ibv_wr_complete */
	int batch_error;
};

int qp_post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
void qp_note_polled(struct qp *qp, const struct completion *completion);
/* Fills in the ibv_wr_ functions. */
void qp_add_send_operations(struct ibv_qp_ex *verbs);
