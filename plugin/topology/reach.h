/*
 * Whether a NIC can really move data to and from a GPU's memory. One that is far from the GPU may
 * take the registration, and yet the bus may drop its writes without an error.
 */
#pragma once

#include "plugin/transport/transport.h"

enum reach { REACH_PENDING, REACH_PROVEN, REACH_FAILED };

/*
 * For a range on a GPU. The first call for a NIC and a GPU starts the proof, and comes from the
 * thread that registers the range. Later ones come from any thread. None waits for the NIC.
 */
enum reach reach_of(const struct nic *nic, const struct memory_range *range);
