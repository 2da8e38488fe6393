/*
 * Starts the plugin's counters just below a boundary. The linker puts these functions around the
 * plugin's own, in the simulation and in a library for the tests; the shipped one has none of it.
 */
#ifndef RAILSCOPE_TESTS_ORIGINS_H
#define RAILSCOPE_TESTS_ORIGINS_H

#include "vocabulary.h"

/* clang-format off */
#define ORIGIN_COUNTERS(X) \
	X(COUNTER_PACKETS,    "packets") \
	X(COUNTER_BUFFERS,    "buffers") \
	X(COUNTER_EPOCHS,     "epochs") \
	X(COUNTER_REFERENCES, "references") \
	X(COUNTER_POLLS,      "polls") \
	X(COUNTER_GPU_WRITES, "gpu_writes")

VOCABULARY(origin_counter, ORIGIN_COUNTERS, ORIGIN_COUNTER_COUNT)
/* clang-format on */

/* Peers must agree on it, and it may change only while there is no communicator. */
extern struct origins {
	unsigned bits; /* the boundary is 2^bits; 0 leaves the counters alone */
	unsigned lead; /* how far below it the busy ones start */
} origins;

/* The user's: it is called as the owner of a counter that has crossed the boundary is closed. */
void origins_note_crossing(enum origin_counter counter);

#endif
