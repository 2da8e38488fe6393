#include "tests/nic/mlx5/responder.h"

#include "tests/nic/memory.h"
#include "tests/nic/mlx5/events.h"
#include "tests/nic/mlx5/route.h"

/* A packet names no source queue pair, so only its port and its sequence number can be checked. */
static bool listens(const struct nic *to, const struct card_qp *target,
		    const struct request *request)
{
	const struct pair *pair = request->pair;

	return target && target->type == IBV_QPT_RC &&
	       (target->state == IBV_QPS_RTR || target->state == IBV_QPS_RTS) &&
	       route_joins(&target->route, to, pair->nic) &&
	       target->route.source.roce_version == pair->shared->route.source.roce_version &&
	       partitions_match(pair->nic, pair->shared->pkey_index, to, target->pkey_index);
}

/* NULL for a key that has been deregistered, which a correct program may meet. */
static const struct shared_mr *remote_memory(const struct nic *to, const struct card_qp *target,
					     const struct request *request, unsigned access)
{
	struct ibv_sge range = {request->wr.wr.rdma.remote_addr, request->length,
				request->wr.wr.rdma.rkey};
	const struct shared_mr *mr = mr_find(to, target->owner.pd, &range, access);

	if (!mr && mr_exists(to, range.lkey))
		fatal("the remote key %#x gives no access %#x to these %u bytes", range.lkey,
		      access, range.length);
	return mr;
}

/* One of no bytes has its key ignored. */
static bool access_memory(const struct nic *to, const struct card_qp *target,
			  const struct request *request, void *local)
{
	struct nic_counters *counters = &to->file->counters;
	bool writes = request_is_write(request);
	unsigned access = writes ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ;

	if (!(target->access & access) || (!writes && !target->reads))
		fatal("the target queue pair does not allow a %s", writes ? "write" : "read");
	if (!request->length)
		return true;

	const struct shared_mr *mr = remote_memory(to, target, request, access);

	if (mr && writes && gpu_fault_strikes(to, mr, GPU_ABORTS_WRITES))
		return false;
	if (mr && writes) {
		dma_write(to, mr, request->wr.wr.rdma.remote_addr, local, request->length);
		counters->written_bytes += request->length;
		counters->gpu_bytes += mr->gpu_file < 0 ? 0 : request->length;
		counters->relaxed_ordering = !!(mr->access & IBV_ACCESS_RELAXED_ORDERING);
	} else if (mr) {
		dma_read(to, mr, request->wr.wr.rdma.remote_addr, local, request->length);
		counters->read_bytes += request->length;
	}
	return mr;
}

static void notify(const struct nic *to, const struct card_qp *target,
		   const struct request *request, const void *local)
{
	bool writes = request_is_write(request);
	struct ibv_wc wc = {
		.opcode = writes ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV,
		.byte_len = request->length,
		.imm_data = request->wr.imm_data,
		.wc_flags = request_has_imm(request) ? IBV_WC_WITH_IMM : 0,
	};

	receives_fill(to, target, wc, writes ? NULL : local);
}

static void execute(const struct nic *to, struct card_qp *target, struct request *request,
		    void *local)
{
	enum ibv_wr_opcode opcode = request->wr.opcode;
	bool takes_receive = opcode != IBV_WR_RDMA_WRITE && opcode != IBV_WR_RDMA_READ;
	bool is_rdma = opcode != IBV_WR_SEND && opcode != IBV_WR_SEND_WITH_IMM;

	if (takes_receive && !receives_ready(to, target)) {
		to->file->counters.not_ready++;
		return;
	}
	request->delivered = true;
	request->status = IBV_WC_SUCCESS;
	if (is_rdma && !access_memory(to, target, request, local)) {
		request->status = IBV_WC_REM_ACCESS_ERR;
		events_raise(to, target, IBV_EVENT_QP_ACCESS_ERR);
		pair_break(to, target);
		return;
	}
	target->expected_psn = request_next_psn(request);
	if (takes_receive)
		notify(to, target, request, local);
}

static void check_agreement(const struct card_qp *target, const struct request *request)
{
	const struct card_qp *source = request->pair->shared;

	if (target->mtu != source->mtu)
		fatal("the two ends of a connection have path MTUs of %u and %u",
		      mtu_bytes(source->mtu), mtu_bytes(target->mtu));
	if (((request->psn - target->expected_psn) & PSN_MASK) > PSN_MASK / 2)
		fatal("packet %#x would be acknowledged as a repeat and lost: %#x is expected",
		      request->psn, target->expected_psn);
}

static bool respond_locked(struct request *request, const struct nic *to, void *local)
{
	const struct pair *pair = request->pair;
	struct card_qp *target = card_find_qp(to, pair->shared->peer);

	if (!listens(to, target, request)) {
		to->file->counters.writes_refused += request_is_write(request);
		return false;
	}

	bool is_peer = target->peer == pair->verbs.qp_num;

	if (!request->delivered) {
		if (is_peer)
			check_agreement(target, request);
		if (request->psn != target->expected_psn) {
			to->file->counters.writes_refused += request_is_write(request);
			return false;
		}
		if (!target->established && target->state == IBV_QPS_RTR)
			events_raise(to, target, IBV_EVENT_COMM_EST);
		target->established = true;
		execute(to, target, request, local);
	}
	return is_peer && link_carries(to, pair->nic);
}

bool respond_reliably(struct request *request, struct nic *to, void *local)
{
	nic_lock(to);

	bool answered = respond_locked(request, to, local);

	nic_unlock(to);
	return answered;
}
