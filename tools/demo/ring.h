/* The demo's ranks: a ring that sums a vector of floats, round after round, and checks the sums. */
#pragma once

#include <stdatomic.h>

#include "nccl_abi.h"
#include "tools/run/child.h"
#include "tools/run/testbed.h"

enum { RING_RANKS_MAX = 16 };

/* Shared between the ranks and the command. */
struct ring_board {
	_Atomic int rounds_wanted;
	_Atomic bool dismissed;
	struct {
		char handle[NCCL_HANDLE_BYTES];
		_Atomic bool listening;
		_Atomic bool connected;
		_Atomic int rounds_done;
	} ranks[RING_RANKS_MAX];
};

struct ring {
	int size;
	uint64_t vector_bytes; /* ring_start() rounds it up to whole chunks */
	const char *plugin;
	const struct testbed *testbed; /* if not NULL, the ranks alternate between its hosts */
	int devices;		       /* of each rank, which the ring's connections take in turn */

	struct ring_board *board;
	struct child ranks[RING_RANKS_MAX];
	int starting;
};

/* These return false if a rank has failed, which says why, or if the command was interrupted. */
bool ring_start(struct ring *ring);
bool ring_run(struct ring *ring, int rounds);
bool ring_keep_busy(struct ring *ring, int64_t time);

int ring_rounds_done(const struct ring *ring);

/* Lets the ranks finish and close, and returns their worst exit status. */
int ring_stop(struct ring *ring);
