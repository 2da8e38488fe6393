/* Makes true of a snapshot what common/reader.h promises, whatever bytes it was read from. */
#pragma once

#include "common/reader.h"

/* Its counts must be within their tables already. Returns false if it is corrupt. */
bool snapshot_tame(struct state_snapshot *snapshot);
