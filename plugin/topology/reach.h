/*
 * Whether a NIC can really move data to and from a GPU's memory. One that is far from the GPU may
 * take the registration, and yet the bus may drop its writes without an error.
 */
#pragma once

#include "plugin/transport/transport.h"

enum reach { REACH_PENDING, REACH_PROVEN, REACH_FAILED };

/*
 * For a range on a GPU, after scratch_prepare(). A proof advances only while somebody asks for it,
 * and one that cannot be run stays pending. Any thread may call, and none waits for the NIC or
 * CUDA.
 */
enum reach reach_of(const struct nic *nic, const struct memory_range *range);

/* Ends the attempt under way, so that nothing holds a NIC until the next reach_of(). */
void reach_stop(void);
void reach_before_fork(void);
void reach_after_fork(bool in_child);
