/* The metrics that a model yields, with their labels. */
#pragma once

#include <stdio.h>

#include "common/model.h"

#define EXPOSITION_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* How many stuck connections, and how many unhealthy paths, one process gets series for. */
enum { WORST_FEW = 8 };

/* What the exporter reports about itself, beside what the model holds. */
struct exporter_stats {
	int64_t reading_took;
	uint64_t files_removed;
	uint64_t connections_dropped;
	uint64_t evidence_bytes;
	uint64_t evidence_failures;
};

bool exposition_write(FILE *out, const struct model *model, const struct exporter_stats *stats);
