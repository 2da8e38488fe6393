/* What a rail that slows and a rail that dies each cost a connection, in virtual time. */
#ifndef RAILSCOPE_SIM_SLOWDOWN_H
#define RAILSCOPE_SIM_SLOWDOWN_H

#include <stdint.h>

/* One of two busy rails dies and heals, and then falls abruptly to 10 Mbit/s. */
void slowdown_run(uint64_t seed);

#endif
