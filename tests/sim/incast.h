/* Several senders swamp one receiver. That is congestion, for which no path may be blamed. */
#ifndef RAILSCOPE_SIM_INCAST_H
#define RAILSCOPE_SIM_INCAST_H

#include <stdint.h>

void incast_run(uint64_t seed);

#endif
