/* Registration of the caller's memory, and of an iface's own message buffers. */
#include <stdlib.h>

#include "plugin/transport/memlock.h"
#include "plugin/transport/ofi/iface.h"
#include "plugin/transport/ofi/provider.h"
#include "plugin/util/random.h"

/*
 * Sends to a peer that has stopped keep their buffers, so the supply grows rather than let one
 * such peer silence the others. On an RDMA NIC they are pinned, and end at 10 MiB.
 */
enum { BLOCK_BUFFERS = 16, BLOCKS_MAX = 1024, PINNED_BLOCKS_MAX = 64, KEY_TRIES = 4 };

struct block {
	struct list link;
	struct memory_range range;
	struct iface_memory memory;
	struct buffer buffers[BLOCK_BUFFERS];
};

static uint64_t random_key(const struct ofi_iface *iface)
{
	size_t bytes = iface->info->domain_attr->mr_key_size;

	return bytes && bytes < sizeof(uint64_t) ? random_id() >> (64 - 8 * bytes) : random_id();
}

static int register_range(struct ofi_iface *iface, const struct memory_range *range,
			  struct fid_mr **registration)
{
	int error = -FI_ENOKEY;

	for (int tries = 0; tries < KEY_TRIES && error == -FI_ENOKEY; tries++)
		error = registration_open(iface->base.nic, iface->domain, range, random_key(iface),
					  registration);
	return error;
}

/* `ep` is the endpoint to bind it to, or NULL. */
static int open_memory(struct ofi_iface *iface, struct iface_memory *memory, struct fid_ep *ep)
{
	struct fid_mr *registration = NULL;
	int error = register_range(iface, memory->range, &registration);

	if (!error && ep) {
		error = fi_mr_bind(registration, &ep->fid, 0);
		if (!error)
			error = fi_mr_enable(registration);
		if (error)
			fi_close(&registration->fid);
	}
	if (error) {
		iface->base.counters->errors++;
		return error;
	}
	memory->registration = registration;
	memory->descriptor = fi_mr_desc(registration);
	memory->key = fi_mr_key(registration);
	return 0;
}

static void close_memory(struct iface_memory *memory)
{
	if (memory->registration)
		fi_close(&((struct fid_mr *)memory->registration)->fid);
	memory->registration = memory->descriptor = NULL;
}

void ofi_unbind_memory(struct ofi_iface *iface, enum endpoint role)
{
	list_for_each (memory, &iface->endpoints[role].bound, struct iface_memory, link)
		close_memory(memory);
}

int ofi_bind_memory(struct ofi_iface *iface, enum endpoint role, struct fid_ep *ep)
{
	list_for_each (memory, &iface->endpoints[role].bound, struct iface_memory, link) {
		int error = open_memory(iface, memory, ep);

		if (error) {
			ofi_unbind_memory(iface, role);
			return error;
		}
	}
	return 0;
}

/* Such a provider takes host memory as it is, and so renewals need not wait for that. */
enum endpoint ofi_endpoint_for(const struct ofi_iface *iface, const struct memory_range *range)
{
	if (!iface->base.nic->caps.keys_end_with_target)
		return ENDPOINT_COUNT;
	if (range->use == MEMORY_TARGET)
		return ENDPOINT_TARGET;
	return range->on_gpu ? ENDPOINT_WRITER : ENDPOINT_COUNT;
}

static int register_or_bind(struct ofi_iface *iface, struct iface_memory *memory)
{
	enum endpoint role = ofi_endpoint_for(iface, memory->range);

	if (role == ENDPOINT_COUNT)
		return iface->base.nic->caps.keys_end_with_target
			       ? 0
			       : open_memory(iface, memory, NULL);

	int error = open_memory(iface, memory, iface->endpoints[role].parts.ep);

	if (!error)
		list_append(&iface->endpoints[role].bound, &memory->link);
	return error;
}

static size_t locked_bytes(const struct memory_range *range)
{
	return range->on_gpu ? 0 : range->size;
}

int ofi_register(struct ofi_iface *iface, const struct memory_range *range,
		 struct iface_memory *memory)
{
	*memory = (struct iface_memory){.range = range};
	memlock_add(locked_bytes(range));
	list_init(&memory->link);

	int error = register_or_bind(iface, memory);

	if (error)
		ofi_deregister(memory);
	return error;
}

void ofi_deregister(struct iface_memory *memory)
{
	if (!memory->range)
		return;
	close_memory(memory);
	list_remove(&memory->link);
	memlock_remove(locked_bytes(memory->range));
	memory->range = NULL;
}

int ofi_add_buffers(struct ofi_iface *iface, struct list *list, enum op_kind kind)
{
	unsigned most =
		iface->base.nic->provider->kind == PROVIDER_RDMA ? PINNED_BLOCKS_MAX : BLOCKS_MAX;
	struct block *block = iface->block_count < most ? malloc(sizeof(*block)) : NULL;

	if (!block)
		return -FI_ENOMEM;
	block->range = (struct memory_range){(char *)block->buffers, sizeof(block->buffers),
					     .use = MEMORY_MESSAGES};

	int error = ofi_register(iface, &block->range, &block->memory);

	if (error) {
		free(block);
		return error;
	}
	list_append(&iface->blocks, &block->link);
	iface->block_count++;
	for (struct buffer *buffer = block->buffers; buffer < block->buffers + BLOCK_BUFFERS;
	     buffer++) {
		buffer->op.kind = (uint8_t)kind;
		buffer->descriptor = block->memory.descriptor;
		list_append(list, &buffer->op.link);
	}
	return 0;
}

void ofi_free_buffers(struct ofi_iface *iface)
{
	list_for_each (block, &iface->blocks, struct block, link) {
		ofi_deregister(&block->memory);
		free(block);
	}
	list_init(&iface->blocks);
}
