/* One node's part in a check: it runs the real plugin, and does as the coordinator says. */
#pragma once

#include "tools/check/protocol.h"
#include "tools/run/scratch.h"

struct node_setup {
	const char *plugin;
	const struct scratch *scratch;
	int rank;
	int channel;
	int64_t patience; /* for a peer's connection or message */
	struct outcome
		*outcome; /* in shared memory; it is filled in if rank 0 dismisses the node */
};

/* The body of the node's process. `context` is its struct node_setup. */
int node_run(void *context);
