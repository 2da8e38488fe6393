/* The ibv_wr_ functions, which build a batch of work requests and then hand it to the wire. */
#include <stdlib.h>

#include "tests/nic/ah.h"
#include "tests/nic/device.h"
#include "tests/nic/qp.h"
#include "tests/nic/wire.h"

static struct qp *qp_of(struct ibv_qp_ex *verbs)
{
	return (struct qp *)verbs;
}

static void wr_start(struct ibv_qp_ex *verbs)
{
	qp_of(verbs)->batch = qp_of(verbs)->building = NULL;
	qp_of(verbs)->batch_error = 0;
}

static void begin(struct ibv_qp_ex *verbs, struct work first_fields)
{
	struct qp *qp = qp_of(verbs);
	struct work *work = malloc(sizeof(*work));

	if (!work)
		fatal("out of memory");
	*work = first_fields;
	work->qp = qp;
	work->wr_id = verbs->wr_id;
	*(qp->building ? &qp->building->next : &qp->batch) = work;
	qp->building = work;
}

static void wr_send(struct ibv_qp_ex *verbs)
{
	begin(verbs, (struct work){.opcode = IBV_WR_SEND});
}

static void wr_send_imm(struct ibv_qp_ex *verbs, __be32 imm_data)
{
	begin(verbs, (struct work){.opcode = IBV_WR_SEND_WITH_IMM, .imm_data = imm_data});
}

static void wr_rdma_read(struct ibv_qp_ex *verbs, uint32_t rkey, uint64_t address)
{
	begin(verbs,
	      (struct work){.opcode = IBV_WR_RDMA_READ, .rkey = rkey, .remote_address = address});
}

static void wr_rdma_write(struct ibv_qp_ex *verbs, uint32_t rkey, uint64_t address)
{
	begin(verbs,
	      (struct work){.opcode = IBV_WR_RDMA_WRITE, .rkey = rkey, .remote_address = address});
}

static void wr_rdma_write_imm(struct ibv_qp_ex *verbs, uint32_t rkey, uint64_t address,
			      __be32 imm_data)
{
	wr_rdma_write(verbs, rkey, address);
	qp_of(verbs)->building->opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
	qp_of(verbs)->building->imm_data = imm_data;
}

static void wr_set_sge_list(struct ibv_qp_ex *verbs, size_t count, const struct ibv_sge *parts)
{
	struct work *work = qp_of(verbs)->building;

	if (count > (work_is_send(work) ? EFA_SEND_SGES : 1)) {
		qp_of(verbs)->batch_error = EINVAL;
		return;
	}
	for (; work->part_count < count; work->part_count++) {
		work->parts[work->part_count] = parts[work->part_count];
		work->length += parts[work->part_count].length;
	}
}

static void wr_set_sge(struct ibv_qp_ex *verbs, uint32_t lkey, uint64_t address, uint32_t length)
{
	wr_set_sge_list(verbs, 1, &(struct ibv_sge){address, length, lkey});
}

/* The CPU copies these bytes, so GPU memory crashes here as it would on a real host. */
static void wr_set_inline_data_list(struct ibv_qp_ex *verbs, size_t count,
				    const struct ibv_data_buf *parts)
{
	struct work *work = qp_of(verbs)->building;

	for (const struct ibv_data_buf *part = parts; part < parts + count; part++) {
		if (!work_is_send(work) || work->length + part->length > EFA_INLINE_BYTES) {
			qp_of(verbs)->batch_error = EINVAL;
			return;
		}
		memcpy(work->inline_data + work->length, part->addr, part->length);
		work->length += (uint32_t)part->length;
	}
}

static void wr_set_inline_data(struct ibv_qp_ex *verbs, void *address, size_t length)
{
	wr_set_inline_data_list(verbs, 1, &(struct ibv_data_buf){address, length});
}

static void wr_set_ud_addr(struct ibv_qp_ex *verbs, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct work *work = qp_of(verbs)->building;

	work->to = ((struct ah *)ah)->remote;
	work->remote_qpn = qpn;
	work->remote_qkey = qkey;
}

static void wr_abort(struct ibv_qp_ex *verbs)
{
	for (struct work *work = qp_of(verbs)->batch, *next; work; work = next) {
		next = work->next;
		free(work);
	}
	wr_start(verbs);
}

static int check_batch(const struct qp *qp)
{
	uint32_t count = 0;

	for (const struct work *work = qp->batch; work; work = work->next)
		count++;
	if (qp->batch_error || qp->verbs.qp_base.state != IBV_QPS_RTS)
		return EINVAL;
	return qp->sends + count > qp->cap.max_send_wr ? ENOMEM : 0;
}

/* All of a batch is posted, or none. */
static int wr_complete(struct ibv_qp_ex *verbs)
{
	struct qp *qp = qp_of(verbs);
	struct nic_counters *counters = &nic_of(verbs->qp_base.context)->file->counters;

	process_lock();
	counters->doorbells++;

	int error = check_batch(qp);

	while (!error && qp->batch) {
		struct work *work = qp->batch;

		qp->batch = work->next;
		qp->sends++;
		counters->work_requests++;
		wire_post(work);
	}
	if (!error)
		wire_progress();
	process_unlock();
	wr_abort(verbs);
	return error;
}

void qp_add_send_operations(struct ibv_qp_ex *verbs)
{
	verbs->wr_start = wr_start;
	verbs->wr_send = wr_send;
	verbs->wr_send_imm = wr_send_imm;
	verbs->wr_rdma_read = wr_rdma_read;
	verbs->wr_rdma_write = wr_rdma_write;
	verbs->wr_rdma_write_imm = wr_rdma_write_imm;
	verbs->wr_set_sge = wr_set_sge;
	verbs->wr_set_sge_list = wr_set_sge_list;
	verbs->wr_set_inline_data = wr_set_inline_data;
	verbs->wr_set_inline_data_list = wr_set_inline_data_list;
	verbs->wr_set_ud_addr = wr_set_ud_addr;
	verbs->wr_complete = wr_complete;
	verbs->wr_abort = wr_abort;
}
