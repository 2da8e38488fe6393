/*
 * Launches NCCL's kernels, as a thread for each channel. All of them take the same arguments, and
 * the work that those list says the rest.
 */
#include <string.h>

#include "tests/nccl/kernels/block.h"

/* The start of CUlaunchConfig. */
struct launch_config {
	unsigned grid[3];
	unsigned block[3];
	unsigned shared_bytes;
	cudaStream_t stream;
};

/* The list of keys and values in which NCCL passes a kernel's arguments. */
struct launch_extra {
	uintptr_t arguments_key;
	const struct kernel_arguments *arguments;
	uintptr_t size_key;
	const size_t *size;
};

static size_t item_bytes(const struct block *block, const struct batch *batch)
{
	if (batch->work_type == WORK_TRANSFERS)
		return sizeof(struct transfer_work);
	if (batch->work_type != WORK_COLLECTIVE)
		give_up("work of type %d is not played", batch->work_type);
	return block->release->collective_bytes;
}

static void read_item(const struct block *block, uint32_t offset, size_t size, union work *item)
{
	const struct kernel_arguments *arguments = block->arguments;

	if (arguments->work_storage == WORK_IN_ARGUMENTS) {
		memcpy(item, (const char *)arguments + offset, size);
		return;
	}
	if (arguments->work_storage != WORK_IN_QUEUE)
		give_up("CUDA graphs are not played");
	for (size_t i = 0; i < size; i++) /* an item may wrap round the queue's end */
		item->bytes[i] = arguments->queue[(offset + i) & arguments->queue_mask];
	if (block->release->reports_work_consumed)
		block->comm->work_consumed[block->channel_id] = offset + (uint32_t)size;
}

/* Appends the batch's items to the `count` that have been read, and returns the new count. */
static unsigned read_batch(const struct block *block, const struct batch *batch, union work *items,
			   unsigned count)
{
	size_t size = item_bytes(block, batch);

	for (unsigned i = 0; i < 64; i++) {
		if (!(batch->items >> i & 1))
			continue;
		if (count == BATCH_ITEMS_MAX)
			give_up("a batch has more than %d items", BATCH_ITEMS_MAX);
		read_item(block, batch->work_offset + (uint32_t)(i * size), size, &items[count++]);
	}
	return count;
}

static void mark_work(const struct block *block, const struct batch *batch, const union work *items,
		      unsigned count, bool ended)
{
	if (!block->release->is_profiled)
		return;

	uint64_t *done = (uint64_t *)((char *)block->channel + block->release->channel_bytes) - 1;
	struct work_marks *marks =
		gpu_reach(block->comm->work_marks[ended] + block->channel_id, sizeof(*marks));

	for (unsigned i = 0; i < count; i++)
		if (batch->work_type == WORK_TRANSFERS
			    ? items[i].transfer.profiled
			    : items[i].collective.flags & COLLECTIVE_PROFILED)
			marks->marks[(*done + i + 1) % WORK_MARKS].number = *done + i + 1;
	*done += ended ? count : 0;
}

static void *run_block(void *argument)
{
	const struct block *block = argument;
	union work items[BATCH_ITEMS_MAX];
	unsigned count = 0;

	for (const struct batch *batch = block->first_batch;; batch += batch->next) {
		count = read_batch(block, batch, items, count);
		if (batch->next_extends)
			continue;
		mark_work(block, batch, items, count, false);
		if (batch->work_type == WORK_TRANSFERS)
			run_transfers(block, items, count);
		else
			for (unsigned i = 0; i < count; i++)
				run_collective(block, batch->function, &items[i]);
		mark_work(block, batch, items, count, true);
		if (!batch->next || is_aborted(block))
			return NULL;
		count = 0;
	}
}

static void run_kernel(void *argument)
{
	const struct kernel_arguments *arguments = argument;
	const struct gpu_comm *comm = gpu_reach(arguments->comm, sizeof(*comm));
	const struct release *release = release_linked();
	struct block blocks[CHANNELS_MAX];
	pthread_t threads[CHANNELS_MAX];
	unsigned count = 0;

	for (unsigned id = 0; id < CHANNELS_MAX; id++) {
		if (!(arguments->channels >> id & 1))
			continue;
		blocks[count] = (struct block){
			.release = release,
			.arguments = arguments,
			.first_batch = &arguments->batches[count],
			.comm = comm,
			.channel = gpu_reach(comm->channels + id * release->channel_bytes,
					     release->channel_bytes),
			.channel_id = id,
		};
		threads[count] = start_thread(run_block, &blocks[count]);
		count++;
	}
	join_threads(threads, count);
	free(argument);
}

cudaError_t cuLaunchKernelEx(const struct launch_config *config, UNUSED const void *code,
			     UNUSED void **parameters, const struct launch_extra *extra)
{
	void *arguments = malloc(*extra->size);

	if (!arguments)
		return cudaErrorMemoryAllocation;
	memcpy(arguments, extra->arguments, *extra->size);
	return cudaLaunchHostFunc(config->stream, run_kernel, arguments);
}
