/* Registration of the caller's memory, and of a lane's own message buffers. */
#include <stdlib.h>

#include "plugin/base/random.h"
#include "plugin/fabric/lane_parts.h"

/*
 * Sends to a peer that has stopped keep their buffers, so the supply grows rather than let one
 * such peer silence the others.
 */
enum { BLOCK_BUFFERS = 16, BLOCKS_MAX = 1024, KEY_TRIES = 4 };

struct block {
	struct list link;
	struct lane_memory memory;
	struct buffer buffers[BLOCK_BUFFERS];
};

static uint64_t random_key(const struct lane *lane)
{
	size_t bytes = lane->nic->info->domain_attr->mr_key_size;

	return bytes && bytes < sizeof(uint64_t) ? random_id() >> (64 - 8 * bytes) : random_id();
}

static int register_for(struct lane *lane, void *base, size_t size, uint64_t access,
			struct lane_memory *memory)
{
	struct fid_mr *registration = NULL;
	int error = -FI_ENOKEY;

	for (int tries = 0; tries < KEY_TRIES && error == -FI_ENOKEY; tries++)
		error = fi_mr_reg(lane->domain, base, size, access, 0, random_key(lane), 0,
				  &registration, NULL);
	if (error) {
		lane->counters->errors++;
		return error;
	}
	*memory = (struct lane_memory){
		.registration = registration,
		.descriptor = fi_mr_desc(registration),
		.key = fi_mr_key(registration),
	};
	return 0;
}

int lane_register(struct lane *lane, void *base, size_t size, bool writable,
		  struct lane_memory *memory)
{
	return register_for(lane, base, size, writable ? FI_REMOTE_WRITE : FI_WRITE, memory);
}

void lane_deregister(struct lane_memory *memory)
{
	if (memory->registration)
		fi_close(&memory->registration->fid);
	*memory = (struct lane_memory){0};
}

uint64_t nic_remote_address(const struct nic *nic, const void *base, const void *at)
{
	bool by_address = nic->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;

	return (uintptr_t)at - (by_address ? 0 : (uintptr_t)base);
}

int lane_add_buffers(struct lane *lane, struct list *list, enum op_kind kind)
{
	struct block *block = lane->block_count < BLOCKS_MAX ? malloc(sizeof(*block)) : NULL;

	if (!block)
		return -FI_ENOMEM;

	int error = register_for(lane, block->buffers, sizeof(block->buffers), FI_SEND | FI_RECV,
				 &block->memory);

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
