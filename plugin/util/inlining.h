#pragma once

/*
 * For the definitions between `test` and libfabric's poll, which become one frame when the library
 * is linked. A system call clears the CPU's return predictions, so each frame above it costs a
 * misprediction in every poll.
 */
#define ON_POLL_PATH inline __attribute__((always_inline))

/* For what a message seldom needs, so that its callers save no registers on its account. */
#define OFF_DATA_PATH __attribute__((noinline))

/* For a step that every message takes. All that it calls is inlined, but for OFF_DATA_PATH. */
#define ON_DATA_PATH __attribute__((flatten))

/* The same, where the caller often has no such step to take, and is to stay small. */
#define ON_DATA_PATH_APART __attribute__((flatten, noinline))
