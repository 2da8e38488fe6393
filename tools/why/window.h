/* What the searches for late ranks and for slow rails share. */
#pragma once

#include "tools/why/slowdown.h"

/* One process, and where the window begins in its series. */
struct watched {
	struct process *process;
	unsigned first;
};

/* The latest WINDOW_SECONDS that one attempt's processes have in common, as struct watched. */
GArray *window_of(const GPtrArray *processes);

GPtrArray *slowdowns_new(void);
struct slowdown *slowdowns_add(GPtrArray *slowdowns, enum slowed_by cause,
			       enum confidence confidence, double share);
