/* Cuts a snapshot down to what tells `railscope why` and `railscope top` the most. */
#pragma once

#include "common/reader.h"

enum { ABRIDGE_FROM = 128 };

/* Keeps at most so many waits and communicators, and half as many paths and events. */
void abridge(struct state_snapshot *snapshot, unsigned most);
