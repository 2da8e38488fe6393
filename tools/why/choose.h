/* State files outlive their jobs, and last week's hang must not be blamed for today's. */
#pragma once

#include "tools/why/evidence.h"

/*
 * Numbers the attempts, and leaves in `processes` those of the ones in question: that run, or else
 * the latest. `job_id` may be NULL. Returns false if there are none.
 */
bool choose_processes(struct evidence *evidence, const char *job_id, bool all);
