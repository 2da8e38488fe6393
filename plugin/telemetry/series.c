#include "plugin/telemetry/series.h"

#include "nanoseconds.h"
#include "plugin/util/numbers.h"

#define SPAN ((PACE_SECONDS + 1) * NS_PER_S)

static void next_second(struct series *series)
{
	series->expired += series->amounts[0];
	memmove(series->amounts, series->amounts + 1, PACE_SECONDS * sizeof(*series->amounts));
	series->amounts[PACE_SECONDS] = 0;
}

void series_add(struct series *series, double amount, int64_t now)
{
	int64_t from = series->until;

	series->until = now;
	/* The first addition, or the clock was set back. */
	if (!from || from >= now) {
		series->amounts[PACE_SECONDS] += amount;
		return;
	}

	double per_ns = amount / (double)(now - from);

	for (from = MAX(from, now - SPAN - NS_PER_S); from < now;) {
		int64_t end = MIN(now, (from / NS_PER_S + 1) * NS_PER_S);

		series->amounts[PACE_SECONDS] += per_ns * (double)(end - from);
		if (end % NS_PER_S == 0)
			next_second(series);
		from = end;
	}
}

void series_in_ms(const struct series *series, uint16_t ms[PACE_SECONDS])
{
	for (unsigned i = 0; i < PACE_SECONDS; i++)
		ms[i] = (uint16_t)MIN(series->amounts[i] / NS_PER_MS + 0.5, UINT16_MAX);
}
