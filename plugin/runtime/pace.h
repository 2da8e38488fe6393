/* How the rails and the communicators spent the last seconds, as part of each snapshot. */
#pragma once

#include "plugin/core/worker.h"
#include "plugin/telemetry/survey.h"

/* Needs the worker's lock. */
void pace_add_worker(struct worker *worker);
/* After every worker, and under the registry's lock. */
void pace_survey(const struct draft *draft);
