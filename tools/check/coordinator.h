/* Rank 0's part in a check: it collects the profiles, and has the nodes try everything. */
#pragma once

#include "tools/check/cluster.h"

struct plan {
	int neighbours;
	int64_t probe_time;
	int64_t measure_time; /* 0 for the default */
	int64_t timeout;      /* for an answer, beyond the time that the work takes */
	bool probes_only;
	bool skips_gpus;
};

void cluster_examine(struct cluster *cluster, const struct plan *plan);
void member_dismiss(struct member *member, struct outcome outcome);
