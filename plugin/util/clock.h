/* The clocks that the plugin reads. The simulation puts its own in their place. */
#pragma once

#include "nanoseconds.h"

#define NEVER INT64_MAX

/* Monotonic, and never 0. */
int64_t clock_precise(void);
/* The same clock as of the kernel's last tick: cheaper, and never a system call. */
int64_t clock_coarse(void);
int64_t clock_wall(void);
