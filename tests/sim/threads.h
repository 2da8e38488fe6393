/* Communicators come and go on shared workers in real concurrency, for ThreadSanitizer to watch. */
#ifndef RAILSCOPE_SIM_THREADS_H
#define RAILSCOPE_SIM_THREADS_H

#include <stdint.h>

/* The seed decides the conditions. The order of events is the scheduler's. */
void threads_run(uint64_t seed);

#endif
