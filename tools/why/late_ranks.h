/*
 * Every rank of a collective leaves it at about the same time, so the one that comes last spends
 * the least time in it. A rank's slack is how much longer than that one it has waited, summed over
 * its communicators. Those that a late rank holds up in one communicator are late in the next, but
 * have slack from the first. Only the root has none. No two hosts' clocks are compared.
 */
#pragma once

#include "tools/why/window.h"

void late_ranks_find(GPtrArray *slowdowns, const GArray *window);
