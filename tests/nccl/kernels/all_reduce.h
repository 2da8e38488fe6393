/* One channel's share of an all-reduce that sums uint32. */
#pragma once

#include "tests/nccl/kernels/port.h"

/* Its pointers can be followed as they are, and its counts are of elements. */
struct all_reduce {
	const struct block *block;
	enum protocol protocol;
	bool registered;
	const uint32_t *input;
	uint32_t *output;
	size_t count;
	size_t chunk_count;
};

void all_reduce_on_ring(const struct all_reduce *sum);
void all_reduce_on_tree(const struct all_reduce *sum);

static inline void add_to(uint32_t *sums, const uint32_t *terms, size_t count)
{
	for (size_t i = 0; i < count; i++)
		sums[i] += terms[i];
}
