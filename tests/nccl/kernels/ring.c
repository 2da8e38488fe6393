/*
 * An all-reduce on a ring. Each round has a chunk for each rank, which goes round once to be added
 * up, and again to be copied. With registered buffers NCCL's progress thread works out the address
 * and size of each slice by itself, so they have to be just the ones that a real kernel takes.
 */
#include "tests/nccl/kernels/all_reduce.h"

enum { SIMPLE_STEPS_PER_SLICE = 2, SIMPLE_SLICES_PER_CHUNK = 2 };
enum { CHUNK_ALIGNMENT = 4, SLICE_ALIGNMENT = 16 }; /* in elements */
enum { SLICE_LEAST_FRACTION = 32 };		    /* of its room, unless it is a chunk's last */

struct ring {
	const struct all_reduce *sum;
	struct port in;
	struct port out;
	unsigned size;
	unsigned index;
};

static size_t slice_count(const struct ring *ring, size_t chunk_count)
{
	const struct port_mode *mode = &ring->out.mode;
	size_t room = mode->steps_per_slice * step_bytes(ring->sum->block, mode->protocol);
	size_t least = room / sizeof(uint32_t) / SLICE_LEAST_FRACTION;
	size_t even = round_up(divide_up(chunk_count, mode->slices_per_chunk), SLICE_ALIGNMENT);

	return even > least ? even : least;
}

static unsigned last_hop(const struct ring *ring)
{
	return 2 * (ring->size - 1);
}

static void pass_slice(const struct ring *ring, unsigned hop, size_t start, size_t count)
{
	const uint32_t *input = ring->sum->input + start;
	uint32_t *output = ring->sum->output + start;
	size_t size = count * sizeof(*output);

	if (hop == 0) {
		port_send(&ring->out, input, size);
		return;
	}
	port_receive(&ring->in, output, size);
	if (hop < ring->size)
		add_to(output, input, count);
	if (hop < last_hop(ring))
		port_send(&ring->out, output, size);
}

/* Empty slices are sent too. */
static void pass_chunk(const struct ring *ring, unsigned hop, size_t start, size_t count)
{
	size_t most = slice_count(ring, count);

	for (unsigned slice = 0; slice < ring->out.mode.slices_per_chunk; slice++) {
		size_t skipped = smaller(slice * most, count);

		pass_slice(ring, hop, start + skipped, smaller(most, count - skipped));
	}
}

static void run_round(const struct ring *ring, size_t start, size_t count)
{
	size_t most = smaller(ring->sum->chunk_count,
			      round_up(divide_up(count, ring->size), CHUNK_ALIGNMENT));
	unsigned chunk = ring->index;

	for (unsigned hop = 0; hop <= last_hop(ring); hop++) {
		chunk = (chunk ? chunk : ring->size) - 1;

		size_t skipped = smaller(chunk * most, count);

		pass_chunk(ring, hop, start + skipped, smaller(most, count - skipped));
	}
}

void all_reduce_on_ring(const struct all_reduce *sum)
{
	const struct block *block = sum->block;
	const char *channel = (const char *)block->channel;
	bool simple = sum->protocol == PROTOCOL_SIMPLE;
	struct port_mode mode = {
		.purpose = FOR_COLLECTIVES,
		.protocol = sum->protocol,
		.steps_per_slice = simple ? SIMPLE_STEPS_PER_SLICE : 1,
		.slices_per_chunk = simple ? SIMPLE_SLICES_PER_CHUNK : 1,
		.registered = simple && sum->registered,
	};
	struct ring ring = {
		.sum = sum,
		.in = port_open(block, block->channel->previous_rank, RECEIVE, mode),
		.out = port_open(block, block->channel->next_rank, SEND, mode),
		.size = (unsigned)block->comm->size,
		.index = *(const unsigned *)(channel + block->release->ring_index_offset),
	};
	size_t per_round = ring.size * sum->chunk_count;

	for (size_t start = 0; start < sum->count && !is_aborted(block); start += per_round)
		run_round(&ring, start, smaller(per_round, sum->count - start));
	port_close(&ring.out);
}
