/* `railscope bench failover`: one stream over shaped rails, through a fault and its end. */
#pragma once

#include <stdatomic.h>

#include "tools/run/tally.h"
#include "tools/run/testbed.h"

enum disturbance { DISTURB_RAIL, DISTURB_SPEEDS, DISTURB_NOTHING };

/* Nothing in the warm-up counts. With nothing to disturb, the run ends after PHASE_BEFORE. */
enum phase { PHASE_WARM_UP, PHASE_BEFORE, PHASE_DURING, PHASE_AFTER, PHASE_COUNT };

#define SAMPLE_INTERVAL (25 * NS_PER_MS)

struct scenario {
	struct speeds speeds;
	struct speeds new_speeds;
	enum disturbance disturbance;
	enum rail_fault fault;
	int rail;
	int64_t durations[PHASE_COUNT];
	uint64_t size;
	int window;
};

/* What the ranks share with the command. */
struct board {
	_Atomic int phase; /* PHASE_COUNT tells the sender to stop */
	_Atomic uint64_t delivered;
	uint64_t wrong;
	/* A gap between completions counts for every phase that it touches. */
	int64_t longest_gap[PHASE_COUNT];
};

struct sample {
	int64_t time;
	enum phase phase;
	uint64_t delivered;
	uint64_t rail_bytes[TESTBED_RAILS_MAX];
};

/* Each phase has at least two samples: its first, and its last. */
struct recording {
	const struct board *board;
	struct sample *samples;
	size_t sample_count;
	struct tally tally; /* at the end of the last phase */
};

int failover_main(int argc, char **argv);
void failover_report(const struct scenario *scenario, const struct recording *recording,
		     bool as_json);

static inline enum phase last_phase(const struct scenario *scenario)
{
	return scenario->disturbance == DISTURB_NOTHING ? PHASE_BEFORE : PHASE_AFTER;
}
