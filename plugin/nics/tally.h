/* Turns readings, whose counters stop, wrap and are cleared, into totals that only grow. */
#pragma once

#include "plugin/nics/reading.h"

/* They begin at what the NIC had counted by the first reading. */
struct nic_totals {
	int64_t read_at; /* 0 before the first reading */
	struct nic_link link;
	uint32_t known;	    /* a bit for each counter that has ever been read, */
	uint32_t saturated; /* and for each that now stands at its maximum */
	uint32_t resets;
	uint64_t counts[NIC_COUNTER_COUNT];
};

/* The totals are kept once a minute, so that `recent` reaches five to six minutes back. */
enum { NIC_CHECKPOINTS = 6 };

/* Starts out zeroed. */
struct nic_tally {
	struct nic_totals totals;
	struct source_values last; /* each source, as of the latest reading that had it */
	unsigned checkpoint_count;
	struct nic_totals checkpoints[NIC_CHECKPOINTS]; /* oldest first */
};

void nic_tally_add(struct nic_tally *tally, const struct nic_reading *reading, int64_t now);
struct nic_change nic_tally_recent(const struct nic_tally *tally);

/* Of the same tally. No count is known of a NIC that `before` has not seen. */
struct nic_change nic_change_between(const struct nic_totals *before,
				     const struct nic_totals *after);
