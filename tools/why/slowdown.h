/* Why a job that is not stuck is slow, from how its ranks and rails spent the same ten seconds. */
#pragma once

#include "tools/why/leads.h"

enum { WINDOW_SECONDS = 10 };

/* clang-format off */
#define SLOWDOWNS(X) \
	X(SLOWED_BY_RANK,   "late_rank") \
	X(SLOWED_BY_RAIL,   "slow_rail") \
	X(SLOWED_BY_FABRIC, "congested_fabric")

VOCABULARY(slowed_by, SLOWDOWNS, SLOWED_BY_COUNT)
/* clang-format on */

/* Both are interned. */
struct nic_name {
	const char *host;
	const char *rail;
};

struct slowdown {
	enum slowed_by cause;
	enum confidence confidence;
	double share;		    /* of the job's time that it costs */
	GPtrArray *culprits;	    /* the late ranks, or the processes on the slow rails */
	struct nic_name nic;	    /* the slow rail */
	struct nic_name other_end;  /* if the fault may as well lie there */
	struct nic_name slowest[2]; /* the ends of the slowest flow, that rail first */
	struct text summary;
	GPtrArray *facts;
};
