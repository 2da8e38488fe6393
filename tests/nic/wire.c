#include "tests/nic/wire.h"

#include <stdlib.h>

#include "nanoseconds.h"
#include "tests/nic/cq.h"
#include "tests/nic/memory.h"
#include "tests/nic/qp.h"
#include "tests/nic/responder.h"

#define RETRANSMIT_NS	   (1 * NS_PER_MS)
#define RNR_BACKOFF_NS	   (100 * NS_PER_US)
#define REORDER_MOST_NS	   (400 * NS_PER_US)
#define REPEAT_INTERVAL_NS (100 * NS_PER_US)

/* In the order of posting. */
static struct work *pending, **pending_end = &pending;
static unsigned short reorder_seed[3] = {1, 2, 3};

static bool is_write(const struct work *work)
{
	return !work_is_send(work) && work->opcode != IBV_WR_RDMA_READ;
}

/* A NIC takes turns among its queue pairs, so only writes wait for each other. */
static int64_t departure(const struct work *work)
{
	struct nic *nic = work->qp->nic;
	uint64_t mbit = nic->file->controls.mbit;
	int64_t at = clock_ns(CLOCK_MONOTONIC);

	if (mbit && is_write(work)) {
		at = at > nic->busy_until_ns ? at : nic->busy_until_ns;
		nic->busy_until_ns = at += (int64_t)(work->length * UINT64_C(8000) / mbit);
	}
	return nic->file->controls.reorders ? at + nrand48(reorder_seed) % REORDER_MOST_NS : at;
}

void wire_post(struct work *work)
{
	work->due_ns = departure(work);
	work->next = NULL;
	*pending_end = work;
	pending_end = &work->next;
}

/* NULL for a bad key. The memory is looked up at each try, since a NIC reads it only as it sends.
 */
static void *local_memory(const struct work *work, const struct ibv_sge *part)
{
	unsigned access = work->opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0;
	const struct shared_mr *mr =
		mr_find(work->qp->nic, work->qp->verbs.qp_base.pd->handle, part, access);

	return mr ? dma_local(work->qp->nic, mr, part->addr) : NULL;
}

static void *gather(struct work *work)
{
	static char message[EFA_MESSAGE_BYTES];
	size_t size = 0;

	if (work->part_count < 2)
		return work->part_count ? local_memory(work, work->parts) : work->inline_data;
	for (const struct ibv_sge *part = work->parts; part < work->parts + work->part_count;
	     part++) {
		const void *bytes = local_memory(work, part);

		if (!bytes)
			return NULL;
		memcpy(message + size, bytes, part->length);
		size += part->length;
	}
	return message;
}

static enum efa_status transmit(struct work *work, bool completes)
{
	if (work_is_send(work) && work->length > EFA_MESSAGE_BYTES)
		return EFA_MESSAGE_TOO_LONG;

	void *local = gather(work);

	if (!local)
		return EFA_INVALID_LKEY;
	nic_lock(work->to);

	enum efa_status status = respond(work, local, completes);

	nic_unlock(work->to);
	if (status == EFA_OK && completes && work->opcode != IBV_WR_RDMA_READ)
		work->qp->nic->file->counters.sent_bytes += work->length;
	return status;
}

static bool retries_rnr(struct work *work)
{
	return work->qp->rnr_retry == RNR_RETRY_FOR_EVER || work->rnr_tries++ < work->qp->rnr_retry;
}

/* Returns how long to wait before the next try, or 0 once the target has dealt with it. */
static int64_t deliver(struct work *work)
{
	struct nic_file *own = work->qp->nic->file;

	if (own->controls.repeats && is_write(work) && !work->placed_early) {
		work->placed_early = true;
		own->counters.repeated += transmit(work, false) == EFA_OK;
		return REPEAT_INTERVAL_NS;
	}
	work->status = transmit(work, true);
	if (work->status == EFA_RECEIVER_NOT_READY && retries_rnr(work))
		return RNR_BACKOFF_NS;
	work->delivered = true;
	return 0;
}

/* A request whose acknowledgement is lost fails at its sender, although it has arrived. */
static bool times_out(struct work *work, int64_t now)
{
	const struct nic_file *own = work->qp->nic->file;

	if (!work->unanswered_since_ns)
		work->unanswered_since_ns = now;
	work->due_ns = now + RETRANSMIT_NS;
	if (now - work->unanswered_since_ns < (int64_t)own->controls.timeout_ms * NS_PER_MS)
		return false;
	work->status = own->counters.sent_bytes ? EFA_UNRESPONSIVE_REMOTE : EFA_UNREACHABLE_REMOTE;
	return true;
}

/* Returns whether the request has ended. */
static bool advance(struct work *work, int64_t now)
{
	const struct nic *from = work->qp->nic;
	bool arrives = wire_carries(from, work->to);
	int64_t wait = arrives && !work->delivered ? deliver(work) : 0;

	if (!arrives || !wire_carries(work->to, from))
		return times_out(work, now);
	work->unanswered_since_ns = 0;
	work->due_ns = now + wait;
	return !wait;
}

/* The device reports a read as a send. */
static void complete(const struct work *work)
{
	const struct ibv_qp *qp = &work->qp->verbs.qp_base;
	const struct nic *nic = work->qp->nic;

	nic->file->counters.failed += work->status != EFA_OK;
	nic_lock(nic);
	cq_add(nic, qp->send_cq->handle,
	       &(struct completion){.wr_id = work->wr_id,
				    .opcode = is_write(work) ? IBV_WC_RDMA_WRITE : IBV_WC_SEND,
				    .vendor_err = work->status,
				    .qp_num = qp->qp_num});
	nic_unlock(nic);
}

static void drop(struct work **link)
{
	struct work *work = *link;

	*link = work->next;
	if (!*link)
		pending_end = link;
	free(work);
}

void wire_progress(void)
{
	int64_t now = pending ? clock_ns(CLOCK_MONOTONIC) : 0;
	const struct work *waiting = NULL; /* the last that was passed over */

	for (struct work **link = &pending, *work; (work = *link);) {
		if (now < work->due_ns || !advance(work, now)) {
			waiting = work;
			link = &work->next;
			continue;
		}
		work->qp->nic->file->counters.overtaken += waiting && waiting->qp == work->qp;
		complete(work);
		drop(link);
	}
}

void wire_cancel(const struct qp *qp)
{
	for (struct work **link = &pending; *link;) {
		if ((*link)->qp == qp)
			drop(link);
		else
			link = &(*link)->next;
	}
}

void wire_disown(void)
{
	while (pending)
		drop(&pending);
}
