/* All that the evidence shows: who holds the job up or slows it down, and what is missing. */
#pragma once

#include "tools/why/finding.h"
#include "tools/why/rail_faults.h"
#include "tools/why/slowdown.h"

/* clang-format off */
#define VERDICTS(X) \
	X(VERDICT_HEALTHY,      "healthy") \
	X(VERDICT_SLOW,         "slow") \
	X(VERDICT_STUCK,        "stuck") \
	X(VERDICT_INCONCLUSIVE, "inconclusive")

VOCABULARY(verdict, VERDICTS, VERDICT_COUNT)
/* clang-format on */

struct diagnosis {
	const struct evidence *evidence;
	struct leads leads;
	enum verdict verdict;
	GPtrArray *findings; /* the one that holds up the most comes first */
	GPtrArray *slowdowns;
	GPtrArray *doubts; /* sentences on what is missing from the evidence */
	struct rail_faults rail_faults;
};

void diagnose(const struct evidence *evidence, struct diagnosis *diagnosis);
void diagnosis_release(struct diagnosis *diagnosis);
