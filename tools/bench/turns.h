/*
 * Trials that run side by side, and take turns of a few milliseconds. A machine's speed drifts by
 * more than the differences that are to be measured, but seldom from one turn to the next.
 */
#pragma once

#include "tools/run/child.h"

/*
 * For the command. Trial i has ranks[2 * i] and ranks[2 * i + 1], and its leader is at the other
 * end of channels[i]. Returns when all have had their turns or one has failed, with none stopped.
 */
void turns_conduct(struct child *ranks, const int *channels, unsigned trials);

/* For a leader; both do nothing if the channel is -1. Ends its turn, and waits for the next. */
void turn_await(int channel);
/* Returns once it is no longer in the way of any other trial. */
void turns_leave(int channel);
