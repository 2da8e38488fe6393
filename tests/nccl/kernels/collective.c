/* Finds out which collective a work item asks for, and which share of it is this channel's. */
#include <string.h>

#include "tests/nccl/kernels/all_reduce.h"

/* An all-reduce has a row for each operator, type, algorithm and protocol; sums come first. */
extern const int ncclDevFuncRowToId[];
enum { TYPE_UINT32 = 3, ALL_REDUCE_ALGORITHMS = 6 };

/* The unit of a chunk's size. */
static const size_t grain_bytes[] = {
	[PROTOCOL_LL] = 16,
	[PROTOCOL_LL128] = 1920,
	[PROTOCOL_SIMPLE] = 512,
};

static void (*const algorithms[])(const struct all_reduce *) = {
	[ALGORITHM_TREE] = all_reduce_on_tree,
	[ALGORITHM_RING] = all_reduce_on_ring,
};

static int function_of_sum(const struct block *block, int algorithm, int protocol)
{
	int row = (TYPE_UINT32 * ALL_REDUCE_ALGORITHMS + algorithm) * PROTOCOL_COUNT + protocol;

	return ncclDevFuncRowToId[block->release->first_all_reduce_row + row];
}

/* In elements and grains. */
struct share {
	size_t start;
	size_t count;
	size_t chunk_grains;
};

static struct share share_of_channel(const struct block *block, const union work *item)
{
	const struct collective_work *work = &item->collective;
	struct collective_shares shares;

	memcpy(&shares, item->bytes + block->release->shares_offset, sizeof(shares));
	if (block->channel_id == work->first_channel)
		return (struct share){0, shares.first_count, shares.first_chunk_grains};

	size_t middles_before = block->channel_id - work->first_channel - 1;
	size_t start = shares.first_count + middles_before * shares.middle_count;

	if (block->channel_id == work->last_channel)
		return (struct share){start, shares.last_count, shares.last_chunk_grains};
	return (struct share){start, shares.middle_count, shares.middle_chunk_grains};
}

static struct all_reduce describe(const struct block *block, const union work *item,
				  enum protocol protocol)
{
	struct share share = share_of_channel(block, item);
	size_t size = share.count * sizeof(uint32_t);
	struct collective_buffers buffers;

	memcpy(&buffers, item->bytes + block->release->buffers_offset, sizeof(buffers));
	if (buffers.input == buffers.output)
		give_up("an all-reduce in place is not played");
	return (struct all_reduce){
		.block = block,
		.protocol = protocol,
		.registered = item->collective.flags & block->release->registered_flag,
		.input = gpu_reach(buffers.input + share.start, size),
		.output = gpu_reach(buffers.output + share.start, size),
		.count = share.count,
		.chunk_count = share.chunk_grains * grain_bytes[protocol] / sizeof(uint32_t),
	};
}

void run_collective(const struct block *block, unsigned function, const union work *item)
{
	for (int algorithm = 0; algorithm < ALGORITHMS_PLAYED; algorithm++) {
		for (int protocol = 0; protocol < PROTOCOL_COUNT; protocol++) {
			if (function_of_sum(block, algorithm, protocol) != (int)function)
				continue;

			struct all_reduce sum = describe(block, item, protocol);

			algorithms[algorithm](&sum);
			return;
		}
	}
	give_up("of the collectives, only an all-reduce that sums uint32 on a ring or a tree is "
		"played, and this is device function %u",
		function);
}
