/* How costs grow: a job at full size, set against the same job at a tenth of that. */
#pragma once

#include "tools/bench/mesh.h"

/* Runs both once, notes their figures in the ledger, and returns an exit status. */
int growth_measure(const struct mesh *full, const struct mesh *tenth, bool each_entry_point);
