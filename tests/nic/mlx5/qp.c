/* Makes and destroys queue pairs. */
#include "tests/nic/mlx5/qp.h"

#include <stdlib.h>

#include "tests/nic/memory.h"
#include "tests/nic/mlx5/cq.h"
#include "tests/nic/mlx5/events.h"
#include "tests/nic/mlx5/mlx5.h"
#include "tests/nic/mlx5/requester.h"

/* In a request on mlx5. One of ibv_create_qp's RC queue pairs has room to bind a memory window. */
enum { RC_HEADER_BYTES = 192, UD_HEADER_BYTES = 64, PART_BYTES = 16, BLOCK_BYTES = 64 };

struct card_qp *card_find_qp(const struct nic *nic, uint32_t number)
{
	uint32_t index = number - FIRST_QP_NUMBER;

	if (index >= CARD_QPS || !owner_lives(&card_of(nic)->qps[index].owner))
		return NULL;
	return &card_of(nic)->qps[index];
}

struct pair *pair_find(const struct nic *nic, uint32_t number)
{
	return nic->pairs ? nic->pairs[number - FIRST_QP_NUMBER] : NULL;
}

static uint64_t ring_bytes(const struct ibv_qp_init_attr *attr)
{
	const struct ibv_qp_cap *cap = &attr->cap;
	uint32_t parts = cap->max_send_sge * PART_BYTES;
	uint32_t in_line = cap->max_inline_data ? cap->max_inline_data + 4 : 0;
	uint32_t request = (attr->qp_type == IBV_QPT_RC ? RC_HEADER_BYTES : UD_HEADER_BYTES) +
			   (parts > in_line ? parts : in_line);
	uint32_t blocks = (request + BLOCK_BYTES - 1) / BLOCK_BYTES;
	uint64_t sends = power_of_two_from(cap->max_send_wr * blocks * BLOCK_BYTES);
	uint64_t receives = (uint64_t)power_of_two_from(cap->max_recv_wr) * PART_BYTES;

	return whole_pages((cap->max_send_wr ? sends : 1) +
			   (attr->srq || !cap->max_recv_wr ? 0 : receives));
}

static bool within_limits(const struct ibv_qp_init_attr *attr)
{
	const struct ibv_qp_cap *cap = &attr->cap;

	return attr->send_cq && attr->recv_cq && cap->max_send_wr <= CARD_QUEUE_DEPTH &&
	       cap->max_send_sge <= CARD_SGES && cap->max_inline_data <= CARD_INLINE_BYTES &&
	       (attr->srq || (cap->max_recv_wr <= CARD_QUEUE_DEPTH && cap->max_recv_sge <= 1));
}

static void count_uses(struct pair *pair, int change)
{
	completions_of(pair->verbs.send_cq)->users += (unsigned)change;
	completions_of(pair->verbs.recv_cq)->users += (unsigned)change;
	*pd_users(pair->verbs.pd) += (unsigned)change;
	if (pair->verbs.srq)
		pair->receives->users += (unsigned)change;
}

static bool take_number(struct pair *pair)
{
	struct nic *nic = pair->nic;
	struct card *card = card_of(nic);
	uint64_t limit = nic->file->controls.qp_limit;
	int index = table_claim(card->qps, sizeof(card->qps[0]),
				limit < CARD_QPS ? limit : CARD_QPS, pair->verbs.pd->handle);

	if (index < 0)
		return false;
	pair->shared = &card->qps[index];
	*pair->shared = (struct card_qp){
		.owner = pair->shared->owner,
		.context = *context_serial(pair->verbs.context),
		.serial = ++card->serials,
		.type = pair->verbs.qp_type,
		.recv_cq = pair->verbs.recv_cq->handle,
		.receives = pair->receives ? pair->receives->verbs.handle : CARD_QUEUES,
		.shares_receives = pair->verbs.srq,
	};
	pair->verbs.qp_num = card_qp_number(nic, pair->shared);
	if (!nic->pairs)
		nic->pairs = allocate(CARD_QPS * sizeof(void *));
	nic->pairs[index] = pair;
	nic->file->counters.qps++;
	nic->file->counters.qps_made++;
	return true;
}

static void free_own_receives(struct pair *pair)
{
	if (pair->receives && !pair->verbs.srq)
		receives_free(pair->receives);
}

static bool add_to_card(struct pair *pair)
{
	struct ibv_srq_attr size = {pair->cap.max_recv_wr, pair->cap.max_recv_sge, 0};
	bool own_receives = !pair->verbs.srq && size.max_wr;

	if (!memory_pin(pair->nic, pair->pinned))
		return false;
	pair->receives = own_receives ? receives_make(pair->verbs.pd, size, 0)
				      : (struct receives *)pair->verbs.srq;
	if ((pair->receives || !own_receives) && take_number(pair)) {
		count_uses(pair, 1);
		return true;
	}
	free_own_receives(pair);
	memory_unpin(pair->nic, pair->pinned);
	return false;
}

/* It grants exactly what is asked for, which is all that a program may count on. */
struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	const struct ibv_qp_init_attr *attr = qp_init_attr;

	if (!is_mlx5(pd->context) || (attr->qp_type != IBV_QPT_RC && attr->qp_type != IBV_QPT_UD))
		return refuse(EOPNOTSUPP);
	if (!within_limits(attr))
		return refuse(EINVAL);

	struct pair *pair = allocate(sizeof(*pair));

	*pair = (struct pair){
		.verbs = {.context = pd->context,
			  .qp_context = attr->qp_context,
			  .pd = pd,
			  .send_cq = attr->send_cq,
			  .recv_cq = attr->recv_cq,
			  .srq = attr->srq,
			  .qp_type = attr->qp_type},
		.nic = nic_of(pd->context),
		.cap = attr->cap,
		.signals_all = attr->sq_sig_all,
		.pinned = ring_bytes(attr),
	};
	nic_enter(pair->nic);

	bool added = add_to_card(pair);

	nic_leave(pair->nic);
	if (added)
		return &pair->verbs;
	free(pair);
	return refuse(ENOMEM);
}

/* Its work ends with no completion, and those not yet polled are discarded. */
int mlx5_destroy_qp(struct ibv_qp *verbs)
{
	struct pair *pair = pair_of(verbs);
	struct nic *nic = pair->nic;

	process_lock();
	events_wait_for_acks(pair);
	requester_cancel(pair);
	nic_lock(nic);
	if (owner_release(&pair->shared->owner)) {
		completions_discard(verbs->recv_cq, verbs->qp_num);
		completions_discard(verbs->send_cq, verbs->qp_num);
		memory_unpin(nic, pair->pinned);
		nic->file->counters.qps--;
	}
	count_uses(pair, -1);
	free_own_receives(pair);
	nic->pairs[verbs->qp_num - FIRST_QP_NUMBER] = NULL;
	nic_leave(nic);
	free(pair);
	return 0;
}

int pair_post_recv(struct ibv_qp *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct pair *pair = pair_of(verbs);

	if (verbs->srq || !pair->receives)
		fatal("ibv_post_recv: the queue pair has no receive queue of its own");
	if (pair->shared->state == IBV_QPS_RESET)
		fatal("ibv_post_recv: the queue pair is in RESET");
	nic_enter(pair->nic);
	pair->nic->file->counters.doorbells++;

	int error = receives_post(pair->receives, wr, bad);

	if (pair->shared->state == IBV_QPS_ERR)
		receives_flush(pair->nic, pair->shared);
	nic_leave(pair->nic);
	return error;
}
