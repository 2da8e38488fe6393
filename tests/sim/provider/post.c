/* When a post completes, which says little of when it arrives. */
#include "tests/sim/ledger.h"
#include "tests/sim/provider/parts.h"

/* What a context begins with, for as long as it is posted. */
#define POSTED UINT64_C(0xc0c1c2c3c4c5c6c7)

enum { FALSE_FAILURE_ODDS = 3 };

void transfer_keep_copy(struct transfer *transfer)
{
	size_t at = transfer->carried;

	if (transfer->copy)
		return;
	transfer->copy = heap_take(transfer->reach);
	memcpy(transfer->copy + at, transfer->bytes + at, transfer->reach - at);
	transfer->bytes = transfer->copy;
}

static void release(struct post *post)
{
	ledger_check_read(post->bytes, post->size);
	if (post->transfer) {
		transfer_keep_copy(post->transfer);
		post->transfer->post = NULL;
	}
	*(uint64_t *)post->context = ~POSTED;
	alarm_cancel(&post->alarm);
	list_remove(&post->link);
	free(post);
}

void post_end(struct post *post, int error)
{
	if (error)
		tell_detail("%s:%u reports a post of %zu bytes as failed",
			    post->endpoint->place.adapter->name, post->endpoint->place.port,
			    post->size);
	queue_add(post->endpoint->queue, (struct fi_cq_err_entry){.op_context = post->context,
								  .flags = post->flags,
								  .err = error});
	release(post);
}

void post_cancel(struct post *post)
{
	struct transfer *transfer = post->transfer;

	/* What the kernel has buffered is still sent. */
	if (transfer && !one_in(3))
		transfer->reach =
			(size_t)draw_between((int64_t)transfer->carried, (int64_t)transfer->size);
	if (scenario.silent_cancel)
		release(post);
	else
		post_end(post, FI_ECANCELED);
}

static void ring_post(struct alarm *alarm)
{
	struct post *post = owner_of(alarm, struct post, alarm);
	const struct adapter *own = post->endpoint->place.adapter;
	int64_t waited = world.now - post->arrived_at;

	if (post->transfer || network_passes(post->target, own, 0)) {
		bool lies = own->defects[DEFECT_FALSE_FAILURES] && one_in(FALSE_FAILURE_ODDS);

		post_end(post, lies ? FI_EIO : 0);
	} else if (waited > scenario.give_up_after) {
		post_end(post, FI_ETIMEDOUT);
	} else {
		alarm_set(alarm, MAX(waited, scenario.first_retry));
	}
}

void post_begin(struct endpoint *endpoint, struct adapter *target, struct transfer *transfer,
		void *context)
{
	static const uint64_t flags[] = {FI_MSG | FI_SEND, FI_RMA | FI_WRITE, FI_RMA | FI_READ};
	struct post *post =
		NEW(struct post, .alarm.ring = ring_post, .endpoint = endpoint, .target = target,
		    .transfer = transfer, .context = context, .bytes = transfer->bytes,
		    .size = transfer->size, .flags = flags[transfer->kind]);

	require(*(uint64_t *)context != POSTED, INVARIANT_API, "a context is posted twice");
	ledger_check_read(post->bytes, post->size);
	memset(context, 0xcc, sizeof(struct fi_context2));
	*(uint64_t *)context = POSTED;
	transfer->post = post;
	list_append(&endpoint->posts, &post->link);
	if (transfer->kind != TRANSFER_READ && one_in(scenario.early_odds))
		alarm_set(&post->alarm, draw_between(0, scenario.completion_lag));
}

void transfer_arrived(struct transfer *transfer)
{
	struct post *post = transfer->post;

	if (!post)
		return;
	if (transfer->kind == TRANSFER_MESSAGE)
		transfer_keep_copy(transfer);
	transfer->post = NULL;
	post->transfer = NULL;
	post->arrived_at = world.now;
	alarm_hasten(&post->alarm, network_delay() + draw_between(0, scenario.completion_lag));
}

void transfer_free(struct transfer *transfer)
{
	if (transfer->post) {
		transfer->post->transfer = NULL;
		post_end(transfer->post, FI_ECANCELED);
	}
	list_remove(&transfer->link);
	free(transfer->copy);
	free(transfer);
}
