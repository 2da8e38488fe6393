#pragma once

/*
 * For the definitions between `test` and libfabric's poll, which become one frame when the library
 * is linked. A system call clears the CPU's return predictions, so each frame above it costs a
 * misprediction in every poll.
 */
#define ON_POLL_PATH inline __attribute__((always_inline))
