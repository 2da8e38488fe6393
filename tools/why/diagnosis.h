/*
 * From leads to culprits. Each stuck wait either shows a cause by itself (its peer is stopped, cut
 * off, or waits for nothing) or leads to a peer that is stuck in turn. The first kind makes the
 * findings, the second lines up behind them, and what lines up behind nothing goes in a circle.
 */
#pragma once

#include "tools/why/leads.h"
#include "tools/why/rail_faults.h"

/* clang-format off */
#define VERDICTS(X) \
	X(VERDICT_HEALTHY,      "healthy") \
	X(VERDICT_SLOW,         "slow") \
	X(VERDICT_STUCK,        "stuck") \
	X(VERDICT_INCONCLUSIVE, "inconclusive")

VOCABULARY(verdict, VERDICTS, VERDICT_COUNT)
/* clang-format on */

struct finding {
	enum cause cause;
	enum confidence confidence;
	GPtrArray *culprits; /* processes; none if nobody can be named */
	GPtrArray *others;   /* for a fault between processes, those at its other side */
	bool either_side;    /* nothing says that the culprits' side is the faulty one */
	GPtrArray *leads;    /* those that show the cause, the most telling first */
	GPtrArray *behind;   /* processes that wait for the culprits, however indirectly */
	GPtrArray *chain;    /* leads: from the farthest of those to a culprit */
};

struct diagnosis {
	const struct evidence *evidence;
	struct leads leads;
	enum verdict verdict;
	GPtrArray *findings; /* the one that holds up the most comes first */
	struct rail_faults rail_faults;
};

void diagnose(const struct evidence *evidence, struct diagnosis *diagnosis);
void diagnosis_release(struct diagnosis *diagnosis);

static inline const struct lead *main_lead(const struct finding *finding)
{
	return finding->leads->pdata[0];
}
