#pragma once

#include <stdint.h>

/* Unguessable, and never 0. Costs a system call. */
uint64_t random_id(void);
