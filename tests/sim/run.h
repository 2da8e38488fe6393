/* A run, from the first init to the last finalize. Each function returns only if all was well. */
#ifndef RAILSCOPE_SIM_RUN_H
#define RAILSCOPE_SIM_RUN_H

#include "tests/sim/scenario.h"

/* Plays one seed, with the callers and the faults that it draws. */
void run_seed(uint64_t seed, enum form form);

/* For those who bring their own callers: all that comes before the first init, */
void run_begin(uint64_t seed, enum form form);
/* and all that follows the last finalize. */
void run_end(void);

#endif
