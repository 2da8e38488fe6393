/* Decides which of the paths that have passed carry traffic. */
#pragma once

#include "plugin/rail/peer.h"

/* For each local rail, a bit for each of the peer's. */
struct rail_graph {
	unsigned local_count;
	unsigned remote_count;
	uint32_t edges[DEVICE_RAILS_MAX];
};

/* Adds to `chosen` the fewest of the `open` edges that put every rail that they can to use. */
void pairing_choose(const struct rail_graph *open, struct rail_graph *chosen);

/* Brings the states of a peer's paths, and its control path, in line with what probes found. */
void pairing_update(struct peer *peer);
