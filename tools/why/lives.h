/* What the processes' own lives show, with no wait to lead there: a freeze, a refusal, an end. */
#pragma once

#include "tools/why/finding.h"

/* Each takes the processes of one attempt. */

void lives_blame_frozen(GPtrArray *findings, const GPtrArray *processes);
void lives_blame_bad_handles(GPtrArray *findings, const GPtrArray *processes);
/* Call it last. A launcher kills the whole job when one rank dies, and then nobody has waited. */
void lives_blame_first_end(GPtrArray *findings, const GPtrArray *processes);

/* Who ended first, and how, as a sentence; nothing if none has ended, or all have ended well. */
void lives_tell_ending(const GPtrArray *processes, GPtrArray *lines);
