/* What each rail has done so far, summed by the rail's name over the processes of a directory. */
#pragma once

#include "tools/run/scratch.h"

struct rail_tally {
	char name[RAIL_NAME_BYTES];
	uint64_t paths_down;
	RAIL_METRICS(METRIC_FIELD)
};

struct tally {
	unsigned count;
	struct rail_tally rails[DEVICE_RAILS_MAX];
};

void tally_take(struct tally *tally, const struct scratch *scratch);

/* A rail that nobody has reads as zeroes. */
const struct rail_tally *tally_rail(const struct tally *tally, const char *name);
