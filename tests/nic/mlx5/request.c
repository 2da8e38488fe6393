/* Checks what ibv_post_send is given, and keeps it until it has ended. */
#include "tests/nic/mlx5/request.h"

#include <stdlib.h>

#include "nanoseconds.h"
#include "tests/nic/device.h"
#include "tests/nic/memory.h"
#include "tests/nic/mlx5/cq.h"
#include "tests/nic/mlx5/datagram.h"
#include "tests/nic/mlx5/requester.h"

enum { RETRY_EXCEEDED_SYNDROME = 0x81 };

uint32_t request_next_psn(const struct request *request)
{
	uint32_t mtu = mtu_bytes(request->pair->shared->mtu);

	return (request->psn + (request->length ? (request->length - 1) / mtu + 1 : 1)) & PSN_MASK;
}

static void *part_memory(const struct request *request, const struct ibv_sge *part)
{
	unsigned access = request->wr.opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0;
	const struct shared_mr *mr =
		mr_find(request->pair->nic, request->pair->verbs.pd->handle, part, access);

	return mr ? dma_local(request->pair->nic, mr, part->addr) : NULL;
}

void *request_memory(struct request *request)
{
	static char *gathered;
	size_t size = 0;

	if (request->wr.num_sge < 2)
		return request->wr.num_sge ? part_memory(request, request->parts)
					   : request->inline_data;
	free(gathered);
	gathered = allocate(request->length);
	for (int i = 0; i < request->wr.num_sge; i++) {
		const void *bytes = part_memory(request, &request->parts[i]);

		if (!bytes)
			return NULL;
		memcpy(gathered + size, bytes, request->parts[i].length);
		size += request->parts[i].length;
	}
	return gathered;
}

void request_end(struct request *request, enum ibv_wc_status status)
{
	struct pair *pair = request->pair;
	struct ibv_wc wc = {
		.wr_id = request->wr.wr_id,
		.status = status,
		.opcode = request_is_write(request) ? IBV_WC_RDMA_WRITE : IBV_WC_SEND,
		.vendor_err = status == IBV_WC_RETRY_EXC_ERR ? RETRY_EXCEEDED_SYNDROME : 0,
		.qp_num = pair->verbs.qp_num,
	};

	if (request->wr.opcode == IBV_WR_RDMA_READ) {
		wc.opcode = IBV_WC_RDMA_READ;
		wc.byte_len = request->length;
	}
	pair->unreported++;
	pair->nic->file->counters.failed += status && status != IBV_WC_WR_FLUSH_ERR;
	if (status || pair->signals_all || request->wr.send_flags & IBV_SEND_SIGNALED) {
		nic_lock(pair->nic);
		completions_add(pair->nic, pair->verbs.send_cq->handle,
				(struct card_completion){wc, pair->unreported});
		if (status)
			pair_break(pair->nic, pair->shared);
		nic_unlock(pair->nic);
		pair->unreported = 0;
	}
	free(request);
}

static void check(const struct pair *pair, const struct ibv_send_wr *wr)
{
	bool sends = wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_SEND_WITH_IMM;

	if (pair->shared->state != IBV_QPS_RTS && pair->shared->state != IBV_QPS_ERR)
		fatal("ibv_post_send: the queue pair is in state %d", pair->shared->state);
	if (!pair->cap.max_send_wr || pair->unreported == pair->cap.max_send_wr)
		fatal("ibv_post_send: no completion will ever free a place in the send queue");
	if (wr->opcode > IBV_WR_RDMA_READ || (pair->verbs.qp_type == IBV_QPT_UD && !sends))
		fatal("ibv_post_send: this queue pair has no opcode %d", wr->opcode);
	if (wr->num_sge < 0 || (uint32_t)wr->num_sge > pair->cap.max_send_sge)
		fatal("ibv_post_send: %d parts, where max_send_sge is %u", wr->num_sge,
		      pair->cap.max_send_sge);
	if (wr->opcode == IBV_WR_RDMA_READ &&
	    (!pair->reads || wr->num_sge > 1 || wr->send_flags & IBV_SEND_INLINE))
		fatal("ibv_post_send: a read needs max_rd_atomic, and one registered buffer");
}

static void take_inline(struct request *request, const struct ibv_sge *part)
{
	char *bytes = (char *)part->addr; /* NOLINT(performance-no-int-to-ptr) */

	if (part->length > request->pair->cap.max_inline_data - request->length)
		fatal("ibv_post_send: more inline data than max_inline_data, which is %u",
		      request->pair->cap.max_inline_data);
	if (!cpu_can_read(bytes))
		fatal("ibv_post_send: inline data that the CPU cannot read, such as a GPU's");
	memcpy(request->inline_data + request->length, bytes, part->length);
}

static void take_registered(struct request *request, const struct ibv_sge *part)
{
	if (!part_memory(request, part))
		fatal("ibv_post_send: the key %#x does not serve for these %u bytes", part->lkey,
		      part->length);
	request->parts[request->wr.num_sge++] = *part;
}

static struct request *copy(struct pair *pair, const struct ibv_send_wr *wr)
{
	bool in_line = wr->send_flags & IBV_SEND_INLINE;
	struct request *request =
		allocate(sizeof(*request) + (in_line ? pair->cap.max_inline_data : 0));

	request->pair = pair;
	request->wr = *wr;
	request->wr.num_sge = 0;
	request->posted_ns = clock_ns(CLOCK_MONOTONIC);
	for (int i = 0; i < wr->num_sge; i++) {
		if (wr->sg_list[i].length)
			(in_line ? take_inline : take_registered)(request, &wr->sg_list[i]);
		request->length += wr->sg_list[i].length;
	}
	return request;
}

static int post(struct pair *pair, const struct ibv_send_wr *wr)
{
	check(pair, wr);
	if (pair->sends == pair->cap.max_send_wr)
		return ENOMEM;
	pair->sends++;
	pair->nic->file->counters.work_requests++;
	if (pair->verbs.qp_type == IBV_QPT_UD)
		datagram_send(copy(pair, wr));
	else
		requester_post(copy(pair, wr));
	return 0;
}

int pair_post_send(struct ibv_qp *verbs, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	int error = 0;

	process_lock();
	pair_of(verbs)->nic->file->counters.doorbells++;
	while (wr && !(error = post(pair_of(verbs), wr)))
		wr = wr->next;
	requester_progress();
	process_unlock();
	if (error)
		*bad = wr;
	return error;
}
