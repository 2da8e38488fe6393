#include "tests/nic/mlx5/receives.h"

#include <stdlib.h>

#include "tests/nic/device.h"
#include "tests/nic/memory.h"
#include "tests/nic/mlx5/cq.h"

enum { SHARED_ENTRY_BYTES = 32 };

static struct card_receives *shared_part(const struct receives *queue)
{
	return &card_of(nic_of(queue->verbs.context))->receives[queue->verbs.handle];
}

struct receives *receives_make(struct ibv_pd *pd, struct ibv_srq_attr size, uint64_t pinned)
{
	const struct nic *nic = nic_of(pd->context);
	struct card_receives *table = card_of(nic)->receives;

	if (!memory_pin(nic, pinned))
		return NULL;

	int index = table_claim(table, sizeof(*table), CARD_QUEUES, pd->handle);

	if (index < 0) {
		memory_unpin(nic, pinned);
		return NULL;
	}

	struct receives *queue = allocate(sizeof(*queue));

	queue->verbs.context = pd->context;
	queue->verbs.pd = pd;
	queue->verbs.handle = (uint32_t)index;
	queue->max_sge = size.max_sge;
	queue->pinned = pinned;
	table[index].depth = size.max_wr;
	table[index].posted = table[index].consumed = 0;
	++*pd_users(pd);
	return queue;
}

void receives_free(struct receives *queue)
{
	if (owner_release(&shared_part(queue)->owner))
		memory_unpin(nic_of(queue->verbs.context), queue->pinned);
	--*pd_users(queue->verbs.pd);
	free(queue);
}

/* mlx5 grants more than was asked for, and allocates twice that. */
struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	struct ibv_srq_attr *size = &srq_init_attr->attr;

	if (!is_mlx5(pd->context))
		return refuse(EOPNOTSUPP);
	if (!size->max_wr || size->max_wr >= CARD_QUEUE_DEPTH || size->max_sge > 1)
		return refuse(EINVAL);

	uint64_t ring = power_of_two_from(2 * size->max_wr + 1);

	size->max_wr = power_of_two_from(size->max_wr + 1) - 1;
	size->max_sge = 1;
	nic_enter(nic_of(pd->context));

	struct receives *queue = receives_make(pd, *size, whole_pages(ring * SHARED_ENTRY_BYTES));

	nic_leave(nic_of(pd->context));
	if (!queue)
		return refuse(ENOMEM);
	queue->verbs.srq_context = srq_init_attr->srq_context;
	return &queue->verbs;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	struct receives *queue = (struct receives *)srq;
	const struct nic *nic = nic_of(srq->context);

	if (queue->users)
		fatal("ibv_destroy_srq: a queue pair still uses it");
	nic_enter(nic);
	receives_free(queue);
	nic_leave(nic);
	return 0;
}

static int post_one(struct receives *queue, const struct ibv_recv_wr *wr)
{
	struct card_receives *shared = shared_part(queue);
	struct receive receive = {.wr_id = wr->wr_id};

	if (queue->taken == shared->depth)
		return ENOMEM;
	if (wr->num_sge < 0 || wr->num_sge > 1 || (uint32_t)wr->num_sge > queue->max_sge)
		fatal("a receive has %d parts", wr->num_sge);
	if (wr->num_sge)
		receive.sge = wr->sg_list[0];
	if (wr->num_sge && !mr_find(nic_of(queue->verbs.context), shared->owner.pd, &receive.sge,
				    IBV_ACCESS_LOCAL_WRITE))
		fatal("a receive's key does not let the NIC write to its buffer");
	queue->taken++;
	shared->entries[shared->posted % shared->depth] = receive;
	shared->posted++;
	return 0;
}

int receives_post(struct receives *queue, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	int error = 0;

	while (wr && !(error = post_one(queue, wr)))
		wr = wr->next;
	if (error)
		*bad = wr;
	return error;
}

/* The ring has one writer, so this needs no lock on the NIC. */
int receives_post_shared(struct ibv_srq *verbs, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	process_lock();
	nic_of(verbs->context)->file->counters.doorbells++;

	int error = receives_post((struct receives *)verbs, wr, bad);

	process_unlock();
	return error;
}

bool receives_ready(const struct nic *nic, const struct card_qp *qp)
{
	if (qp->receives >= CARD_QUEUES)
		return false;

	const struct card_receives *queue = &card_of(nic)->receives[qp->receives];

	return queue->consumed != queue->posted;
}

static void place(const struct nic *nic, uint32_t pd, const struct ibv_sge *buffer,
		  const void *bytes, uint32_t size)
{
	if (size > buffer->length)
		fatal("a message of %u bytes has met a receive of %u", size, buffer->length);

	const struct shared_mr *mr = mr_find(nic, pd, buffer, IBV_ACCESS_LOCAL_WRITE);

	if (!mr)
		fatal("a receive's buffer was deregistered while a queue pair could fill it");
	dma_write(nic, mr, buffer->addr, bytes, size);
}

void receives_fill(const struct nic *nic, const struct card_qp *qp, struct ibv_wc wc,
		   const void *bytes)
{
	struct card_receives *queue = &card_of(nic)->receives[qp->receives];
	struct receive receive = queue->entries[queue->consumed++ % queue->depth];

	if (bytes && wc.byte_len)
		place(nic, queue->owner.pd, &receive.sge, bytes, wc.byte_len);
	wc.wr_id = receive.wr_id;
	wc.qp_num = card_qp_number(nic, qp);
	completions_add(nic, qp->recv_cq, (struct card_completion){.wc = wc});
}

void receives_flush(const struct nic *nic, const struct card_qp *qp)
{
	while (!qp->shares_receives && receives_ready(nic, qp))
		receives_fill(nic, qp, (struct ibv_wc){.status = IBV_WC_WR_FLUSH_ERR}, NULL);
}
