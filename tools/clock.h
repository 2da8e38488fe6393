#pragma once

#include <time.h>

#include "common/text.h"
#include "nanoseconds.h"

/* Nanoseconds on a clock that never jumps, and that all processes of a host share. */
static inline int64_t monotonic_now(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

/* A caught signal cuts it short. */
static inline void nap(int64_t ns)
{
	if (ns > 0)
		nanosleep(&(struct timespec){ns / NS_PER_S, ns % NS_PER_S}, NULL);
}

/* For poll(): rounded up, and 0 once the deadline has passed. */
static inline int ms_until(int64_t deadline)
{
	int64_t ms = (deadline - monotonic_now() + NS_PER_MS - 1) / NS_PER_MS;

	return ms < 0 ? 0 : ms > INT32_MAX ? INT32_MAX : (int)ms;
}
