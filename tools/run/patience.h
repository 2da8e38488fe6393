/* How a rank spends the time between two polls that found nothing, and when it gives up. */
#pragma once

#include <sched.h>

#include "tools/clock.h"

struct patience {
	int64_t limit;
	bool naps; /* leaves the CPU to others, at the price of latency */
	unsigned idle_polls;
	int64_t idle_since;
};

static inline void patience_renew(struct patience *patience)
{
	patience->idle_polls = 0;
	patience->idle_since = 0;
}

/* False once nothing has happened for `limit`. A rank that spins seldom reads the clock. */
static inline bool patience_lasts(struct patience *patience)
{
	enum { POLLS_BEFORE_NAPS = 4, POLLS_PER_YIELD = 256 };

	patience->idle_polls++;
	if (patience->naps && patience->idle_polls > POLLS_BEFORE_NAPS)
		nap(100 * NS_PER_US);
	else if (patience->idle_polls % POLLS_PER_YIELD == 0)
		sched_yield(); /* the peer may be waiting for this very core */
	else
		return true;

	int64_t now = monotonic_now();

	if (!patience->idle_since)
		patience->idle_since = now;
	return now - patience->idle_since < patience->limit;
}
