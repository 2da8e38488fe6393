/*
 * From collectives that cannot finish to their culprits. A rank that is missing from one may only
 * be waiting in another, over NVLink for instance, where the network's waits do not reach.
 */
#pragma once

#include "tools/why/finding.h"

/* Adds to the findings of one attempt, and corrects those that its network's waits have given. */
void absentees_find(GPtrArray *findings, const GPtrArray *processes);
