#include "tests/nic/mlx5/cq.h"

#include <stdlib.h>

#include "tests/nic/memory.h"
#include "tests/nic/mlx5/mlx5.h"
#include "tests/nic/mlx5/qp.h"
#include "tests/nic/mlx5/requester.h"

enum { ENTRY_BYTES = 64 };

static struct card_cq *shared_part(const struct ibv_cq *verbs)
{
	return &card_of(nic_of(verbs->context))->cqs[verbs->handle];
}

/* The specification leaves all but four fields of a failure undefined. */
static struct ibv_wc with_undefined_spoiled(const struct ibv_wc *wc)
{
	struct ibv_wc spoiled;

	memset(&spoiled, 0xa5, sizeof(spoiled));
	spoiled.wr_id = wc->wr_id;
	spoiled.status = wc->status;
	spoiled.vendor_err = wc->vendor_err;
	spoiled.qp_num = wc->qp_num;
	return spoiled;
}

void completions_add(const struct nic *nic, uint32_t index, struct card_completion completion)
{
	struct card_cq *cq = &card_of(nic)->cqs[index];

	if (cq->written - cq->read >= cq->depth)
		fatal("a completion queue of %u entries has overflowed", cq->depth);
	if (completion.wc.status)
		completion.wc = with_undefined_spoiled(&completion.wc);
	cq->entries[cq->written % cq->depth] = completion;
	cq->written++;
}

/* A request keeps its place in its queue until its completion, or a later one, has been taken. */
static void free_places(const struct nic *nic, const struct card_completion *completion)
{
	struct pair *pair = pair_find(nic, completion->wc.qp_num);

	if (completion->sends)
		pair->sends -= completion->sends;
	else
		pair->receives->taken--;
}

int completions_poll(struct ibv_cq *verbs, int most, struct ibv_wc *results)
{
	struct card_cq *cq = shared_part(verbs);
	int count = 0;

	process_lock();
	requester_progress();
	for (; count < most && cq->read != cq->written; cq->read++) {
		const struct card_completion *completion = &cq->entries[cq->read % cq->depth];

		free_places(nic_of(verbs->context), completion);
		results[count++] = completion->wc;
	}
	nic_of(verbs->context)->file->counters.completions += (uint64_t)count;
	process_unlock();
	return count;
}

void completions_discard(const struct ibv_cq *verbs, uint32_t qp_number)
{
	struct card_cq *cq = shared_part(verbs);
	uint64_t kept = cq->read;

	for (uint64_t at = cq->read; at != cq->written; at++) {
		const struct card_completion *completion = &cq->entries[at % cq->depth];

		if (completion->wc.qp_num == qp_number)
			free_places(nic_of(verbs->context), completion);
		else
			cq->entries[kept++ % cq->depth] = *completion;
	}
	cq->written = kept;
}

static bool add_to_card(struct completions *made)
{
	const struct nic *nic = nic_of(made->verbs.context);
	struct card_cq *cqs = card_of(nic)->cqs;

	if (!memory_pin(nic, made->pinned))
		return false;

	int index = table_claim(cqs, sizeof(*cqs), CARD_QUEUES, 0);

	if (index < 0) {
		memory_unpin(nic, made->pinned);
		return false;
	}
	made->verbs.handle = (uint32_t)index;
	cqs[index].depth = (uint32_t)made->verbs.cqe;
	cqs[index].written = cqs[index].read = 0;
	return true;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	if (!is_mlx5(context))
		return refuse(EOPNOTSUPP);
	if (cqe <= 0 || cqe >= CARD_CQ_DEPTH || channel || comp_vector)
		return refuse(EINVAL);

	struct completions *made = allocate(sizeof(*made));
	uint32_t ring = power_of_two_from((uint32_t)cqe + 1);

	made->verbs.context = context;
	made->verbs.cq_context = cq_context;
	made->verbs.cqe = (int)ring - 1;
	made->pinned = whole_pages((uint64_t)ring * ENTRY_BYTES);
	nic_enter(nic_of(context));

	bool added = add_to_card(made);

	nic_leave(nic_of(context));
	if (added)
		return &made->verbs;
	free(made);
	return refuse(ENOMEM);
}

int mlx5_destroy_cq(struct ibv_cq *verbs)
{
	const struct nic *nic = nic_of(verbs->context);

	if (completions_of(verbs)->users)
		fatal("ibv_destroy_cq: a queue pair still uses it");
	nic_enter(nic);
	if (owner_release(&shared_part(verbs)->owner))
		memory_unpin(nic, completions_of(verbs)->pinned);
	nic_leave(nic);
	free(verbs);
	return 0;
}
