#ifndef RAILSCOPE_BASE_RANDOM_H
#define RAILSCOPE_BASE_RANDOM_H

#include <stdint.h>

/* Unguessable, and never 0. Costs a system call. */
uint64_t random_id(void);

#endif
