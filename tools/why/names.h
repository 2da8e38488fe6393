/*
 * Names for many processes at once, which stay short however many there
 * are. All take them sorted.
 */
#pragma once

#include "tools/why/evidence.h"

struct text group_name(const GPtrArray *processes);	 /* ranks 0-2, 5 */
struct text group_full_name(const GPtrArray *processes); /* ranks 0-2, 5 (node1, node2) */
struct text hosts_text(const GPtrArray *processes);
struct text ranks_text(const GArray *ranks);
