/* Where NCCL's releases differ in what they share with their kernels. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct release {
	int version; /* as ncclGetVersion gives it */

	/* A channel */
	size_t channel_bytes;
	size_t ring_index_offset;
	size_t tree_offset;

	/* A collective's work item */
	size_t collective_bytes;
	size_t buffers_offset;
	size_t shares_offset;
	uint8_t registered_flag; /* 0 if collectives cannot use buffers registered with a NIC */

	int first_all_reduce_row; /* in NCCL's table of device functions */
	bool parts_bit_reversed;  /* the order in which a transfer's parts take the channels */
	bool reports_work_consumed;
	bool is_profiled; /* a channel then ends with its count of work items */
};

/* The newest known release that is not newer than the linked NCCL. */
const struct release *release_linked(void);
