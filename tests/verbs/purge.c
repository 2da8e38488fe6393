/*
 * Preloaded in the guest. When a queue pair is destroyed, the drivers of real NICs take its
 * completions out of the queue, and Soft-RoCE leaves them there. RxM crashes on one that is left
 * (see docs/verbs.md), so this drops them as a real driver would, and changes nothing else.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>

static int (*poll_for_real)(struct ibv_cq *queue, int most, struct ibv_wc *entries);

/* libfabric empties the queue straight after it destroys a pair, and in the same thread. */
static _Thread_local struct ibv_cq *haunted;
static _Thread_local uint32_t destroyed;

static int poll_and_purge(struct ibv_cq *queue, int most, struct ibv_wc *entries)
{
	if (queue != haunted)
		return poll_for_real(queue, most, entries);

	int count;

	do
		count = poll_for_real(queue, 1, entries);
	while (count == 1 && entries->qp_num == destroyed);
	if (count != 1)
		haunted = NULL;
	return count;
}

__attribute__((visibility("default"))) int ibv_destroy_qp(struct ibv_qp *qp)
{
	typeof(&ibv_destroy_qp) destroy = dlsym(RTLD_NEXT, "ibv_destroy_qp");
	typeof(poll_for_real) poll = qp->context->ops.poll_cq;

	if (poll != poll_and_purge) {
		poll_for_real = poll;
		__atomic_store_n(&qp->context->ops.poll_cq, poll_and_purge, __ATOMIC_RELEASE);
	}
	/* Those that libfabric makes only to learn the device's limits have no context. */
	haunted = qp->qp_context ? qp->recv_cq : NULL;
	destroyed = qp->qp_num;
	return destroy(qp);
}
