/*
 * Describes the counters of include/metrics.h as data, so that adding them up, keeping them from
 * going backward and exposing them are one loop each.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/text.h"

enum metric_type { METRIC_COUNTER, METRIC_GAUGE, METRIC_PEAK, METRIC_HISTOGRAM };
enum metric_unit { UNIT_PLAIN, UNIT_NANOSECONDS };

struct metric {
	const char *name;
	const char *help;
	enum metric_type type;
	enum metric_unit unit;
	size_t offset; /* of its first value */
	size_t values;
	/* For an array: the labels of one value, or nothing if that value is never used. */
	struct text (*labels)(unsigned index);
	uint64_t first_bound; /* for a histogram */
};

/* Each ends with an entry that has no name. */
extern const struct metric rail_metrics[];   /* of struct rail_counters */
extern const struct metric comm_metrics[];   /* of struct comm_counters */
extern const struct metric header_metrics[]; /* of struct state_header */

static inline const uint64_t *metric_values(const struct metric *metric, const void *counters)
{
	return (const void *)((const char *)counters + metric->offset);
}

/* A gauge that its writer has taken below zero reads as zero. */
static inline uint64_t gauge_value(uint64_t stored)
{
	return stored > INT64_MAX ? 0 : stored;
}

void counters_add(const struct metric *table, void *total, const void *slot);
/* Raises every count in `counters` to at least what it is in `earlier`. */
void counters_hold(const struct metric *table, void *counters, const void *earlier);
void counters_clear_gauges(const struct metric *table, void *counters);
