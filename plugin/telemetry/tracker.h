/* One communicator's collectives, which tracker.c writes and collectives.c sums up. */
#pragma once

#include <pthread.h>

#include "plugin/telemetry/collectives.h"
#include "plugin/telemetry/series.h"

/* How far the host may run ahead of the GPU before the oldest collective is lost from view. */
enum { RING_ENTRIES = 256 };

#define GET(field)	   __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define SET(field, value)  __atomic_store_n(&(field), value, __ATOMIC_RELAXED)
#define ADD(field, change) __atomic_add_fetch(&(field), change, __ATOMIC_RELAXED)

/* One progress thread runs a communicator's parts. Only PXN within a process brings others. */
enum lane { LANE_FIRST, LANE_OTHERS, LANE_COUNT };

struct entry {
	uint64_t sequence;
	size_t count;
	const char *type;
	int64_t entered_at;
	int32_t peer;
	uint16_t parts_started[LANE_COUNT];
	uint16_t parts_finished[LANE_COUNT];
	uint8_t operation;
	bool numbered;
};

/* A survey reads all but the last group while NCCL's threads write them. */
struct tracker {
	uint16_t generation;
	uint64_t id;
	int rank;
	uint32_t entry_count;
	uint64_t entered[NUMBERED_OPERATIONS];
	struct entry call; /* one that is not yet entered, unless `entered_at` is 0 */
	bool call_has_returned;
	bool had_group;

	uint32_t parts_started
		__attribute__((aligned(STATE_SLOT_ALIGNMENT))); /* in the first lane */
	uint32_t parts_finished[LANE_COUNT];
	pthread_t first_thread;
	int64_t inside_since;
	int64_t inside_ns;
	struct entry ring[RING_ENTRIES];

	/* Under the lock. */
	bool open;
	int64_t closed_at;
	uint32_t progress_mark;
	int64_t progress_at;
	struct series inside;
	struct comm_collectives record;
};

extern struct tracker trackers[ACTIVITY_COMMS];
extern uint32_t tracker_key; /* random for each process; 0 before its first tracker */

static inline bool is_inside(const struct tracker *tracker)
{
	return GET(tracker->parts_started) != GET(tracker->parts_finished[LANE_FIRST]);
}
