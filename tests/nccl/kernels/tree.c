/*
 * An all-reduce on a tree. Chunks are added up on their way to the root, and copied on their way
 * back. As on a GPU, the two ways have threads of their own, except in the root.
 */
#include <string.h>

#include "tests/nccl/kernels/all_reduce.h"

/* The ports of a rank, for one of the two ways or for the root's turn. */
struct way {
	const struct all_reduce *sum;
	struct port in[TREE_CHILDREN_MAX];
	struct port out[TREE_CHILDREN_MAX];
	unsigned in_count;
	unsigned out_count;
	bool adds_input;
	bool fills_output;
};

/* Returns how many of the peers exist. */
static unsigned open_ports(const struct all_reduce *sum, struct port *ports, const int *peers,
			   unsigned most, enum direction direction)
{
	struct port_mode mode = {
		.purpose = FOR_COLLECTIVES,
		.protocol = sum->protocol,
		.steps_per_slice = 1,
		.slices_per_chunk = 1,
	};
	unsigned count = 0;

	for (; count < most && peers[count] >= 0; count++)
		ports[count] = port_open(sum->block, peers[count], direction, mode);
	return count;
}

static void pass_chunk(const struct way *way, size_t start, size_t count, uint32_t *total,
		       uint32_t *term)
{
	size_t size = count * sizeof(*total);

	memset(total, 0, size);
	if (way->adds_input)
		add_to(total, way->sum->input + start, count);
	for (unsigned i = 0; i < way->in_count; i++) {
		port_receive(&way->in[i], term, size);
		add_to(total, term, count);
	}
	for (unsigned i = 0; i < way->out_count; i++)
		port_send(&way->out[i], total, size);
	if (way->fills_output)
		memcpy(way->sum->output + start, total, size);
}

static void *run_way(void *argument)
{
	const struct way *way = argument;
	const struct all_reduce *sum = way->sum;
	size_t most = sum->chunk_count;
	uint32_t *scratch = calloc(2 * most, sizeof(*scratch));

	if (!scratch)
		give_up("out of memory");
	for (size_t start = 0; start < sum->count && !is_aborted(sum->block); start += most)
		pass_chunk(way, start, smaller(most, sum->count - start), scratch, scratch + most);
	free(scratch);
	return NULL;
}

void all_reduce_on_tree(const struct all_reduce *sum)
{
	const char *channel = (const char *)sum->block->channel;
	const struct tree *tree = (const void *)(channel + sum->block->release->tree_offset);
	struct way up = {.sum = sum, .adds_input = true};
	struct way down = {.sum = sum, .fills_output = true};

	up.in_count = open_ports(sum, up.in, tree->children, TREE_CHILDREN_MAX, RECEIVE);
	if (tree->parent < 0) {
		up.out_count = open_ports(sum, up.out, tree->children, TREE_CHILDREN_MAX, SEND);
		up.fills_output = true;
		run_way(&up);
		return;
	}
	up.out_count = open_ports(sum, up.out, &tree->parent, 1, SEND);
	down.in_count = open_ports(sum, down.in, &tree->parent, 1, RECEIVE);
	down.out_count = open_ports(sum, down.out, tree->children, TREE_CHILDREN_MAX, SEND);

	pthread_t thread = start_thread(run_way, &down);

	run_way(&up);
	join_threads(&thread, 1);
}
