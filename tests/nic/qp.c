#include "tests/nic/qp.h"

#include <stdlib.h>

#include "tests/nic/cq.h"
#include "tests/nic/device.h"
#include "tests/nic/efadv.h"
#include "tests/nic/mlx5/mlx5.h"
#include "tests/nic/wire.h"

static struct shared_qp *shared_part(const struct qp *qp)
{
	return &qp->nic->file->qps[qp->verbs.qp_base.qp_num];
}

static void count_qps(struct nic_file *file)
{
	uint64_t count = 0;

	for (int number = 0; number < QPS_MAX; number++)
		count += owner_lives(&file->qps[number].owner);
	file->counters.qps = count;
}

static bool add_to_nic(struct qp *qp, bool unsolicited)
{
	struct nic_file *file = qp->nic->file;
	struct ibv_qp *verbs = &qp->verbs.qp_base;
	uint64_t limit = file->controls.qp_limit;
	int number = table_claim(file->qps, sizeof(file->qps[0]), limit < QPS_MAX ? limit : QPS_MAX,
				 verbs->pd->handle);

	if (number < 0)
		return false;
	verbs->qp_num = (uint32_t)number;
	qp->nic->qps[number] = qp;

	struct shared_qp *shared = shared_part(qp);

	shared->state = IBV_QPS_RESET;
	shared->recv_cq = verbs->recv_cq->handle;
	shared->unsolicited = unsolicited;
	shared->depth = qp->cap.max_recv_wr;
	shared->posted = shared->consumed = 0;
	count_qps(file);
	return true;
}

struct ibv_qp *efadv_create_qp_ex(struct ibv_context *ibvctx, struct ibv_qp_init_attr_ex *attr_ex,
				  struct efadv_qp_init_attr *efa_attr, uint32_t inlen)
{
	struct later_qp_init_attr later = {0};

	memcpy(&later, efa_attr, inlen < sizeof(later) ? inlen : sizeof(later));
	if (attr_ex->cap.max_send_wr > SQ_DEPTH_MAX || attr_ex->cap.max_recv_wr > RQ_DEPTH_MAX)
		return refuse(EINVAL);

	struct qp *qp = malloc(sizeof(*qp));

	if (!qp)
		return NULL;
	*qp = (struct qp){
		.verbs.qp_base = {.context = ibvctx,
				  .qp_context = attr_ex->qp_context,
				  .pd = attr_ex->pd,
				  .send_cq = attr_ex->send_cq,
				  .recv_cq = attr_ex->recv_cq,
				  .qp_type = attr_ex->qp_type},
		.nic = nic_of(ibvctx),
		.cap = attr_ex->cap,
		.rnr_retry = RNR_RETRY_FOR_EVER,
	};
	qp_add_send_operations(&qp->verbs);
	process_lock();
	nic_lock(qp->nic);

	bool added = add_to_nic(qp, later.flags & QP_UNSOLICITED_WRITE_RECV);

	nic_unlock(qp->nic);
	process_unlock();
	if (added)
		return &qp->verbs.qp_base;
	free(qp);
	return refuse(ENOMEM);
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	return (struct ibv_qp_ex *)qp;
}

int ibv_modify_qp(struct ibv_qp *verbs, struct ibv_qp_attr *attr, int mask)
{
	struct qp *qp = (struct qp *)verbs;

	if (is_mlx5(verbs->context))
		return mlx5_modify_qp(verbs, attr, mask);
	process_lock();
	nic_lock(qp->nic);
	if (mask & IBV_QP_QKEY)
		shared_part(qp)->qkey = attr->qkey;
	if (mask & IBV_QP_RNR_RETRY)
		qp->rnr_retry = attr->rnr_retry;
	if (mask & IBV_QP_STATE)
		shared_part(qp)->state = verbs->state = attr->qp_state;
	nic_unlock(qp->nic);
	process_unlock();
	return 0;
}

/* Its work ends with no completion. Once this returns, no peer's write lands through it. */
int ibv_destroy_qp(struct ibv_qp *verbs)
{
	struct qp *qp = (struct qp *)verbs;

	if (is_mlx5(verbs->context))
		return mlx5_destroy_qp(verbs);
	cq_expect_no_poll(verbs->send_cq, "ibv_destroy_qp");
	cq_expect_no_poll(verbs->recv_cq, "ibv_destroy_qp");
	process_lock();
	wire_cancel(qp);
	nic_lock(qp->nic);
	owner_release(&shared_part(qp)->owner);
	count_qps(qp->nic->file);
	nic_unlock(qp->nic);
	qp->nic->qps[verbs->qp_num] = NULL;
	process_unlock();
	free(qp);
	return 0;
}

static int add_receive(struct qp *qp, const struct ibv_recv_wr *wr)
{
	struct shared_qp *shared = shared_part(qp);

	if (wr->num_sge != 1)
		fatal("a receive of %d parts is beyond this model", wr->num_sge);
	if (qp->receives == qp->cap.max_recv_wr)
		return ENOMEM;
	qp->receives++;
	shared->receives[shared->posted++ % shared->depth] =
		(struct receive){wr->wr_id, wr->sg_list[0]};
	return 0;
}

int qp_post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct qp *qp = (struct qp *)verbs;
	int error = 0;

	process_lock();
	nic_lock(qp->nic);
	qp->nic->file->counters.doorbells++;
	while (wr && !(error = add_receive(qp, wr)))
		wr = wr->next;
	nic_unlock(qp->nic);
	process_unlock();
	*bad = wr;
	return error;
}

void qp_note_polled(struct qp *qp, const struct completion *completion)
{
	uint32_t *used = completion->opcode & IBV_WC_RECV ? &qp->receives : &qp->sends;

	/* It may be of an earlier queue pair with this number. */
	if (!completion->unsolicited && *used)
		(*used)--;
}
