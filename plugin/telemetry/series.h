/* An amount for each of the last seconds of the wall clock, so that hosts can be compared. */
#pragma once

#include "activity.h"

struct series {
	int64_t until;			  /* the time of the last addition; 0 before the first */
	double amounts[PACE_SECONDS + 1]; /* oldest first; the last is of the second under way */
	double expired; /* the sum of those that have dropped out, for the owner to take */
};

/* Spreads the amount evenly over the time since the last addition. */
void series_add(struct series *series, double amount, int64_t now);
/* For a series of nanoseconds. */
void series_in_ms(const struct series *series, uint16_t ms[PACE_SECONDS]);
