/* Every time, in every program and file, is an int64_t of nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S  INT64_C(1000000000)

static inline int64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline double to_seconds(int64_t ns)
{
	return (double)ns / (double)NS_PER_S;
}

/* For a time that is not trusted: from 0 to 2^62, so that two can be added or subtracted. */
static inline int64_t bounded_time(int64_t ns)
{
	const int64_t most = (INT64_C(1) << 62) - 1;

	return ns < 0 ? 0 : ns > most ? most : ns;
}
