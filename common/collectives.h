/* What one rank's record of a communicator's collectives means. */
#pragma once

#include <stddef.h>

#include "activity.h"

/*
 * The oldest that it is known to be waiting in, or NULL. Unless kernels are followed, nothing tells
 * when a collective ends that has no part on the network.
 */
static inline const struct collective *collective_awaited(const struct comm_collectives *record)
{
	for (const struct collective *it = record->latest;
	     it < record->latest + record->latest_count; it++)
		if (it->progress == PROGRESS_RUNNING ||
		    (it->progress == PROGRESS_CALLED && !it->has_returned))
			return it;
	return NULL;
}

/* The host may have entered it long before its turn came. */
static inline int64_t collective_wait(const struct comm_collectives *record,
				      const struct collective *collective)
{
	return collective->age < record->stalled ? collective->age : record->stalled;
}

/* Since it last entered a collective, or finished a part of one. */
static inline int64_t collectives_idle(const struct comm_collectives *record)
{
	return record->latest_count
		       ? collective_wait(record, &record->latest[record->latest_count - 1])
		       : record->stalled;
}

/* How many of this operation it has come to: on the GPU if that is known, or else on the host. */
static inline uint64_t collectives_reached(const struct comm_collectives *record,
					   unsigned operation)
{
	const struct collective *last =
		&record->latest[record->latest_count ? record->latest_count - 1 : 0];
	bool calls = record->latest_count && last->progress == PROGRESS_CALLED &&
		     last->operation == operation;

	if (record->follows_kernels && record->started[operation] < record->entered[operation])
		return record->started[operation];
	return record->entered[operation] + calls;
}
