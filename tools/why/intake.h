/* Adds what one state file shows to the evidence. */
#pragma once

#include "common/reader.h"
#include "tools/why/evidence.h"

struct process *take_snapshot(struct evidence *evidence, const struct state_snapshot *snapshot);
