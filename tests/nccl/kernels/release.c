/* The numbers follow from src/include/device.h in NCCL's source. */
#include "tests/nccl/kernels/release.h"

#include "tests/nccl/cuda/standin.h"

int ncclGetVersion(int *version);

/* Newest first. */
static const struct release releases[] = {
	{
		/* From the source alone: Debian has no build of it to run. */
		.version = 23003,
		.channel_bytes = 368,
		.ring_index_offset = 32,
		.tree_offset = 40,
		.collective_bytes = 128,
		.buffers_offset = 24,
		.shares_offset = 80,
		.registered_flag = 1 << 2,
		.first_all_reduce_row = 19,
		.is_profiled = true,
	},
	{
		.version = 22907,
		.channel_bytes = 368,
		.ring_index_offset = 32,
		.tree_offset = 40,
		.collective_bytes = 96,
		.buffers_offset = 8,
		.shares_offset = 56,
		.registered_flag = 1 << 2,
		.first_all_reduce_row = 19,
		.is_profiled = true,
	},
	{
		.version = 22203,
		.channel_bytes = 368,
		.ring_index_offset = 24,
		.tree_offset = 32,
		.collective_bytes = 64,
		.buffers_offset = 8,
		.shares_offset = 24,
		.first_all_reduce_row = 13,
		.parts_bit_reversed = true,
		.reports_work_consumed = true,
	},
};

const struct release *release_linked(void)
{
	int version = 0;

	ncclGetVersion(&version);
	for (size_t i = 0; i < sizeof(releases) / sizeof(*releases); i++)
		if (releases[i].version <= version)
			return &releases[i];
	give_up("NCCL %d is older than every release that the kernels know", version);
}
