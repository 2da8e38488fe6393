/* Registration of the caller's memory, and of a lane's own message buffers. */
#include <stdlib.h>

#include "plugin/transport/ofi/lane_parts.h"
#include "plugin/transport/ofi/memlock.h"
#include "plugin/transport/ofi/registration.h"
#include "plugin/util/random.h"

/*
 * Sends to a peer that has stopped keep their buffers, so the supply grows rather than let one
 * such peer silence the others. On an RDMA NIC they are pinned, and end at 10 MiB.
 */
enum { BLOCK_BUFFERS = 16, BLOCKS_MAX = 1024, PINNED_BLOCKS_MAX = 64, KEY_TRIES = 4 };

struct block {
	struct list link;
	struct memory_range range;
	struct lane_memory memory;
	struct buffer buffers[BLOCK_BUFFERS];
};

bool nic_keys_end_with_target(const struct nic *nic)
{
	return nic->info->domain_attr->mr_mode & FI_MR_ENDPOINT;
}

static uint64_t random_key(const struct lane *lane)
{
	size_t bytes = lane->nic->info->domain_attr->mr_key_size;

	return bytes && bytes < sizeof(uint64_t) ? random_id() >> (64 - 8 * bytes) : random_id();
}

static enum endpoint endpoint_for(const struct memory_range *range)
{
	return range->use == MEMORY_TARGET ? ENDPOINT_TARGET : ENDPOINT_WRITER;
}

static int register_range(struct lane *lane, const struct memory_range *range,
			  struct fid_mr **registration)
{
	int error = -FI_ENOKEY;

	for (int tries = 0; tries < KEY_TRIES && error == -FI_ENOKEY; tries++)
		error = registration_open(lane->nic, lane->domain, range, random_key(lane),
					  registration);
	return error;
}

/* `ep` is the endpoint to bind it to, or NULL. */
static int open_memory(struct lane *lane, struct lane_memory *memory, struct fid_ep *ep)
{
	struct fid_mr *registration = NULL;
	int error = register_range(lane, memory->range, &registration);

	if (!error && ep) {
		error = fi_mr_bind(registration, &ep->fid, 0);
		if (!error)
			error = fi_mr_enable(registration);
		if (error)
			fi_close(&registration->fid);
	}
	if (error) {
		lane->counters->errors++;
		return error;
	}
	memory->registration = registration;
	memory->descriptor = fi_mr_desc(registration);
	memory->key = fi_mr_key(registration);
	return 0;
}

static void close_memory(struct lane_memory *memory)
{
	if (memory->registration)
		fi_close(&memory->registration->fid);
	memory->registration = memory->descriptor = NULL;
}

void lane_unbind_memory(struct lane *lane, enum endpoint role)
{
	list_for_each (memory, &lane->endpoints[role].bound, struct lane_memory, link)
		close_memory(memory);
}

int lane_bind_memory(struct lane *lane, enum endpoint role, struct fid_ep *ep)
{
	list_for_each (memory, &lane->endpoints[role].bound, struct lane_memory, link) {
		int error = open_memory(lane, memory, ep);

		if (error) {
			lane_unbind_memory(lane, role);
			return error;
		}
	}
	return 0;
}

static int register_or_bind(struct lane *lane, struct lane_memory *memory)
{
	const struct memory_range *range = memory->range;
	enum endpoint role = endpoint_for(range);

	if (!nic_keys_end_with_target(lane->nic))
		return open_memory(lane, memory, NULL);
	/* Such a provider takes host memory as it is, and so renewals need not wait for that. */
	if (range->use != MEMORY_TARGET && !range->on_gpu)
		return 0;

	int error = lane_need_endpoint(lane, role);

	if (!error)
		error = open_memory(lane, memory, lane->endpoints[role].parts.ep);
	if (!error)
		list_append(&lane->endpoints[role].bound, &memory->link);
	return error;
}

static size_t locked_bytes(const struct memory_range *range)
{
	return range->on_gpu ? 0 : range->size;
}

int lane_register(struct lane *lane, const struct memory_range *range, struct lane_memory *memory)
{
	*memory = (struct lane_memory){0};
	if (!memlock_take(MEMLOCK_REGISTERED, locked_bytes(range)))
		return -FI_ENOMEM;
	memory->range = range;
	list_init(&memory->link);

	int error = register_or_bind(lane, memory);

	if (error)
		lane_deregister(memory);
	return error;
}

void lane_deregister(struct lane_memory *memory)
{
	if (!memory->range)
		return;
	close_memory(memory);
	list_remove(&memory->link);
	memlock_return(MEMLOCK_REGISTERED, locked_bytes(memory->range));
	memory->range = NULL;
}

uint64_t nic_remote_address(const struct nic *nic, const void *base, const void *at)
{
	bool by_address = nic->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;

	return (uintptr_t)at - (by_address ? 0 : (uintptr_t)base);
}

int lane_add_buffers(struct lane *lane, struct list *list, enum op_kind kind)
{
	unsigned most = lane->nic->provider->kind == PROVIDER_RDMA ? PINNED_BLOCKS_MAX : BLOCKS_MAX;
	struct block *block = lane->block_count < most ? malloc(sizeof(*block)) : NULL;

	if (!block)
		return -FI_ENOMEM;
	block->range = (struct memory_range){(char *)block->buffers, sizeof(block->buffers),
					     .use = MEMORY_MESSAGES};

	int error = lane_register(lane, &block->range, &block->memory);

	if (error) {
		free(block);
		return error;
	}
	list_append(&lane->blocks, &block->link);
	lane->block_count++;
	for (struct buffer *buffer = block->buffers; buffer < block->buffers + BLOCK_BUFFERS;
	     buffer++) {
		buffer->op.kind = (uint8_t)kind;
		buffer->descriptor = block->memory.descriptor;
		list_append(list, &buffer->op.link);
	}
	return 0;
}

void lane_free_buffers(struct lane *lane)
{
	list_for_each (block, &lane->blocks, struct block, link) {
		lane_deregister(&block->memory);
		free(block);
	}
	list_init(&lane->blocks);
}
