/* One worker with a crowd of peers, and what each of them costs it. */
#ifndef RAILSCOPE_SIM_CROWD_H
#define RAILSCOPE_SIM_CROWD_H

#include <stdint.h>

enum { CROWD_MAX = 1000 };

/* They connect, exchange messages, rest, exchange more as a rail dies, and close. */
void crowd_run(uint64_t seed, unsigned peers);

#endif
