/* Registration of the caller's memory, and an iface's own buffers. */
#include <errno.h>
#include <sys/mman.h>

#include "plugin/transport/memlock.h"
#include "plugin/transport/verbs/iface.h"

/*
 * The flush reads GPU memory back as a peer would. No peer can: its queue pairs take only writes.
 * Relaxed ordering is safe for payload, because a completion never overtakes the writes before it.
 */
static unsigned access_for(const struct verbs_nic *nic, const struct memory_range *range)
{
	unsigned relaxed = nic->relaxed_ordering ? IBV_ACCESS_RELAXED_ORDERING : 0;

	if (range->use == MEMORY_MESSAGES)
		return IBV_ACCESS_LOCAL_WRITE;
	if (range->use == MEMORY_SOURCE)
		return relaxed;
	return relaxed | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
	       (range->on_gpu ? IBV_ACCESS_REMOTE_READ : 0);
}

static struct ibv_mr *register_range(const struct verbs_nic *nic, const struct memory_range *range)
{
	unsigned access = access_for(nic, range);
	uint64_t address = (uintptr_t)range->base;

	if (range->by_dmabuf)
		return verbs.reg_dmabuf_mr(nic->domain, range->dmabuf_offset, range->size, address,
					   range->dmabuf, (int)access);
	return verbs.reg_mr_iova2(nic->domain, range->base, range->size, address, access);
}

static size_t locked_bytes(const struct memory_range *range)
{
	return range->on_gpu ? 0 : range->size;
}

int verbs_register(struct iface *base, const struct memory_range *range,
		   struct iface_memory *memory)
{
	struct ibv_mr *region = register_range(verbs_iface(base)->nic, range);

	if (!region) {
		*memory = (struct iface_memory){0};
		base->counters->errors++;
		return -errno;
	}
	*memory =
		(struct iface_memory){.range = range, .registration = region, .key = region->rkey};
	memlock_add(locked_bytes(range));
	return 0;
}

void verbs_deregister(struct iface_memory *memory)
{
	if (!memory->range)
		return;
	verbs.dereg_mr(memory->registration);
	memlock_remove(locked_bytes(memory->range));
	memory->range = NULL;
}

/* On pages of their own, since an older kernel keeps registered pages from a fork's child. */
int buffers_open(struct verbs_iface *iface)
{
	void *pages = mmap(NULL, sizeof(struct buffers), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED)
		return errno;
	iface->buffers = pages;
	iface->buffer_range =
		(struct memory_range){pages, sizeof(struct buffers), .use = MEMORY_MESSAGES};

	int error = verbs_register(&iface->base, &iface->buffer_range, &iface->buffer_memory);
	const struct ibv_mr *region = iface->buffer_memory.registration;

	if (!region)
		return -error;
	iface->buffer_key = region->lkey;
	for (unsigned i = 0; i < MESSAGE_SENDS; i++) {
		iface->message_buffers[i].bytes = iface->buffers->message_sends[i];
		buffer_give_back(iface, &iface->message_buffers[i].op);
	}
	return 0;
}

void buffers_close(struct verbs_iface *iface)
{
	verbs_deregister(&iface->buffer_memory);
	if (iface->buffers)
		munmap(iface->buffers, sizeof(struct buffers));
}

/* None may hold more than remain, so peers that have stopped leave some for the others. */
struct message_buffer *buffer_take(struct verbs_iface *iface, unsigned held)
{
	if (held >= iface->spare_count)
		return NULL;

	struct message_buffer *buffer =
		owner_of(iface->spare_buffers.previous, struct message_buffer, op.link);

	list_remove(&buffer->op.link);
	iface->spare_count--;
	return buffer;
}

void buffer_give_back(struct verbs_iface *iface, struct iface_op *op)
{
	list_append(&iface->spare_buffers, &op->link);
	iface->spare_count++;
}
