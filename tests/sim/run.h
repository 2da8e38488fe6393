#ifndef RAILSCOPE_SIM_RUN_H
#define RAILSCOPE_SIM_RUN_H

#include <stdint.h>

/* Plays one seed from the first init to the last finalize. Returns only if every invariant held. */
void run_seed(uint64_t seed);

#endif
