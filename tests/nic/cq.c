/* Completion queues, with the extended polling interface as rdma-core's EFA driver behaves. */
#include "tests/nic/cq.h"

#include <stdlib.h>

#include "tests/nic/device.h"
#include "tests/nic/efadv.h"
#include "tests/nic/mlx5/mlx5.h"
#include "tests/nic/qp.h"
#include "tests/nic/wire.h"

struct cq {
	struct ibv_cq_ex verbs; /* its handle is its number on the NIC */
	struct later_cq efa;
	struct completion current;
	bool polling;
};

static struct cq *cq_of(struct ibv_cq_ex *verbs)
{
	return (struct cq *)verbs;
}

static struct shared_cq *shared_part(const struct cq *cq)
{
	return &nic_of(cq->verbs.context)->file->cqs[cq->verbs.handle];
}

void cq_add(const struct nic *nic, uint32_t number, const struct completion *completion)
{
	struct shared_cq *cq = &nic->file->cqs[number];

	if (cq->written - cq->read >= cq->depth)
		fatal("a completion queue of %u entries has overflowed", cq->depth);
	cq->entries[cq->written % cq->depth] = *completion;
	cq->written++;
}

void cq_expect_no_poll(struct ibv_cq *cq, const char *call)
{
	if (cq_of((struct ibv_cq_ex *)cq)->polling)
		fatal("%s in the middle of a poll would never return", call);
}

static enum ibv_wc_status verbs_status(enum efa_status status)
{
	static const enum ibv_wc_status statuses[] = {
		[EFA_OK] = IBV_WC_SUCCESS,
		[EFA_INVALID_LKEY] = IBV_WC_LOC_PROT_ERR,
		[EFA_MESSAGE_TOO_LONG] = IBV_WC_LOC_LEN_ERR,
		[EFA_BAD_REMOTE_ADDRESS] = IBV_WC_REM_ACCESS_ERR,
		[EFA_BAD_DEST_QPN] = IBV_WC_REM_INV_RD_REQ_ERR,
		[EFA_RECEIVER_NOT_READY] = IBV_WC_RNR_RETRY_EXC_ERR,
		[EFA_RECEIVE_TOO_SHORT] = IBV_WC_REM_INV_REQ_ERR,
		[EFA_UNRESPONSIVE_REMOTE] = IBV_WC_RESP_TIMEOUT_ERR,
		[EFA_UNKNOWN_PEER] = IBV_WC_REM_OP_ERR,
		[EFA_UNREACHABLE_REMOTE] = IBV_WC_RESP_TIMEOUT_ERR,
	};

	return statuses[status];
}

/* A destroyed queue pair's completions stay in the queue, and each makes one poll fail. */
static int take_next(struct cq *cq)
{
	struct shared_cq *shared = shared_part(cq);

	if (shared->read == shared->written)
		return ENOENT;
	cq->current = shared->entries[shared->read % shared->depth];
	shared->read++;
	nic_of(cq->verbs.context)->file->counters.completions++;

	struct qp *qp = nic_of(cq->verbs.context)->qps[cq->current.qp_num];

	if (!qp)
		return EINVAL;
	qp_note_polled(qp, &cq->current);
	cq->verbs.wr_id = cq->current.wr_id;
	cq->verbs.status = verbs_status(cq->current.vendor_err);
	return 0;
}

static int start_poll(struct ibv_cq_ex *verbs, struct ibv_poll_cq_attr *attr)
{
	(void)attr;
	cq_expect_no_poll(ibv_cq_ex_to_cq(verbs), "ibv_start_poll");
	process_lock();
	wire_progress();

	int error = take_next(cq_of(verbs));

	process_unlock();
	cq_of(verbs)->polling = !error;
	return error;
}

static int next_poll(struct ibv_cq_ex *verbs)
{
	process_lock();

	int error = take_next(cq_of(verbs));

	process_unlock();
	return error;
}

static void end_poll(struct ibv_cq_ex *verbs)
{
	cq_of(verbs)->polling = false;
}

#define READER(type, field) \
	static type read_##field(struct ibv_cq_ex *verbs) \
	{ \
		return cq_of(verbs)->current.field; \
	}

READER(enum ibv_wc_opcode, opcode)
READER(uint32_t, vendor_err)
READER(uint32_t, byte_len)
READER(__be32, imm_data)
READER(uint32_t, qp_num)
READER(uint32_t, src_qp)
READER(uint32_t, slid)

static unsigned read_wc_flags(struct ibv_cq_ex *verbs)
{
	return cq_of(verbs)->current.with_imm ? IBV_WC_WITH_IMM : 0;
}

static const struct completion *current_of(const struct later_cq *efa)
{
	return &((const struct cq *)((const char *)efa - offsetof(struct cq, efa)))->current;
}

/* The device tells it only for a sender that has no address handle here. */
static int read_sgid(struct later_cq *efa, union ibv_gid *sgid)
{
	*sgid = current_of(efa)->sgid;
	return current_of(efa)->slid == AH_UNKNOWN ? 0 : -ENOENT;
}

static bool is_unsolicited(struct later_cq *efa)
{
	return current_of(efa)->unsolicited;
}

/* Returns its number, or -1. */
static int add_to_nic(const struct nic *nic, uint32_t depth)
{
	struct shared_cq *cqs = nic->file->cqs;

	process_lock();
	nic_lock(nic);

	int number = table_claim(cqs, sizeof(*cqs), CQS_MAX, 0);

	if (number >= 0) {
		cqs[number].depth = depth;
		cqs[number].written = cqs[number].read = 0;
	}
	nic_unlock(nic);
	process_unlock();
	return number;
}

struct ibv_cq_ex *efadv_create_cq(struct ibv_context *ibvctx, struct ibv_cq_init_attr_ex *attr_ex,
				  struct efadv_cq_init_attr *efa_attr, uint32_t inlen)
{
	(void)efa_attr, (void)inlen;
	if (!attr_ex->cqe || attr_ex->cqe > CQ_DEPTH_MAX || attr_ex->channel)
		return refuse(EINVAL);

	int number = add_to_nic(nic_of(ibvctx), attr_ex->cqe);
	struct cq *cq = number < 0 ? NULL : calloc(1, sizeof(*cq));

	if (!cq)
		return refuse(ENOMEM);
	cq->verbs = (struct ibv_cq_ex){
		.context = ibvctx,
		.cq_context = attr_ex->cq_context,
		.handle = (uint32_t)number,
		.cqe = (int)attr_ex->cqe,
		.start_poll = start_poll,
		.next_poll = next_poll,
		.end_poll = end_poll,
		.read_opcode = read_opcode,
		.read_vendor_err = read_vendor_err,
		.read_byte_len = read_byte_len,
		.read_imm_data = read_imm_data,
		.read_qp_num = read_qp_num,
		.read_src_qp = read_src_qp,
		.read_wc_flags = read_wc_flags,
		.read_slid = read_slid,
	};
	cq->efa = (struct later_cq){.wc_read_sgid = read_sgid, .wc_is_unsolicited = is_unsolicited};
	return &cq->verbs;
}

struct efadv_cq *efadv_cq_from_ibv_cq_ex(struct ibv_cq_ex *ibvcqx)
{
	return (struct efadv_cq *)&cq_of(ibvcqx)->efa;
}

int ibv_destroy_cq(struct ibv_cq *verbs)
{
	struct cq *cq = cq_of((struct ibv_cq_ex *)verbs);

	if (is_mlx5(verbs->context))
		return mlx5_destroy_cq(verbs);
	owner_release(&shared_part(cq)->owner);
	free(cq);
	return 0;
}
