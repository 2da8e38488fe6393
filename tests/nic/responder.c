#include "tests/nic/responder.h"

#include "tests/nic/ah.h"
#include "tests/nic/cq.h"
#include "tests/nic/memory.h"
#include "tests/nic/qp.h"

static uint16_t handle_for_sender(const struct work *work, const struct shared_qp *target)
{
	return ah_find(work->to, target->owner.pd, &work->qp->nic->gid);
}

static void complete(const struct work *work, const struct shared_qp *target,
		     struct completion completion)
{
	completion.byte_len = work->length;
	completion.with_imm = work->opcode != IBV_WR_SEND;
	completion.imm_data = work->imm_data;
	completion.qp_num = work->remote_qpn;
	completion.src_qp = work->qp->verbs.qp_base.qp_num;
	completion.slid = handle_for_sender(work, target);
	completion.sgid = work->qp->nic->gid;
	cq_add(work->to, target->recv_cq, &completion);
}

static struct receive *consume_receive(struct shared_qp *target)
{
	return &target->receives[target->consumed++ % target->depth];
}

static enum efa_status take_send(const struct work *work, struct shared_qp *target,
				 const void *bytes)
{
	if (work->remote_qkey != target->qkey)
		return EFA_BAD_DEST_QPN;
	if (target->consumed == target->posted)
		return EFA_RECEIVER_NOT_READY;

	const struct receive *receive = consume_receive(target);
	const struct shared_mr *mr =
		mr_find(work->to, target->owner.pd, &receive->sge, IBV_ACCESS_LOCAL_WRITE);
	struct completion completion = {.wr_id = receive->wr_id, .opcode = IBV_WC_RECV};

	if (!mr)
		completion.vendor_err = EFA_INVALID_LKEY;
	else if (work->length > receive->sge.length)
		completion.vendor_err = EFA_MESSAGE_TOO_LONG;
	else if (!dma_write(work->to, mr, receive->sge.addr, bytes, work->length))
		return EFA_BAD_DEST_QPN;
	complete(work, target, completion);
	if (!completion.vendor_err)
		return EFA_OK;
	return mr ? EFA_RECEIVE_TOO_SHORT : EFA_BAD_REMOTE_ADDRESS;
}

static const struct shared_mr *find_remote_memory(const struct work *work,
						  const struct shared_qp *target, unsigned access)
{
	struct ibv_sge range = {work->remote_address, work->length, work->rkey};

	return mr_find(work->to, target->owner.pd, &range, access);
}

static enum efa_status take_write(const struct work *work, struct shared_qp *target,
				  const void *bytes, bool completes)
{
	const struct shared_mr *mr = find_remote_memory(work, target, IBV_ACCESS_REMOTE_WRITE);
	bool notifies = completes && work->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;

	if (!mr)
		return EFA_BAD_REMOTE_ADDRESS;
	if (notifies && !target->unsolicited && target->consumed == target->posted)
		return EFA_RECEIVER_NOT_READY;
	if (!dma_write(work->to, mr, work->remote_address, bytes, work->length))
		return EFA_BAD_DEST_QPN;
	if (mr->gpu_file >= 0 && completes)
		work->to->file->counters.gpu_bytes += work->length;
	if (notifies)
		complete(work, target,
			 (struct completion){
				 .wr_id = target->unsolicited ? 0 : consume_receive(target)->wr_id,
				 .opcode = IBV_WC_RECV_RDMA_WITH_IMM,
				 .unsolicited = target->unsolicited,
			 });
	return EFA_OK;
}

static enum efa_status take_read(const struct work *work, const struct shared_qp *target,
				 void *bytes)
{
	const struct shared_mr *mr = find_remote_memory(work, target, IBV_ACCESS_REMOTE_READ);

	if (!mr)
		return EFA_BAD_REMOTE_ADDRESS;
	if (!dma_read(work->to, mr, work->remote_address, bytes, work->length))
		return EFA_BAD_DEST_QPN;
	work->to->file->counters.read_bytes += work->length;
	return EFA_OK;
}

/* Nothing published says that EFA checks the Q_Key of a write or a read, so this model does not. */
enum efa_status respond(const struct work *work, void *local, bool completes)
{
	struct shared_qp *target = &work->to->file->qps[work->remote_qpn % QPS_MAX];

	if (work->remote_qpn >= QPS_MAX || !owner_lives(&target->owner) ||
	    (target->state != IBV_QPS_RTR && target->state != IBV_QPS_RTS))
		return EFA_BAD_DEST_QPN;
	if (work_is_send(work))
		return take_send(work, target, local);
	if (handle_for_sender(work, target) == AH_UNKNOWN)
		return EFA_UNKNOWN_PEER;
	return work->opcode == IBV_WR_RDMA_READ ? take_read(work, target, local)
						: take_write(work, target, local, completes);
}
