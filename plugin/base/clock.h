/* All times are nanoseconds. */
#ifndef RAILSCOPE_BASE_CLOCK_H
#define RAILSCOPE_BASE_CLOCK_H

#include <stdint.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S  INT64_C(1000000000)
#define NEVER	  INT64_MAX

/* Monotonic, and never 0. */
int64_t clock_precise(void);
/* The same clock as of the kernel's last tick: cheaper, and never a system call. */
int64_t clock_coarse(void);
int64_t clock_wall(void);

static inline double seconds(int64_t ns)
{
	return (double)ns / (double)NS_PER_S;
}

#endif
