#include "plugin/util/clock.h"

int64_t clock_precise(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

int64_t clock_coarse(void)
{
	return clock_ns(CLOCK_MONOTONIC_COARSE);
}

int64_t clock_wall(void)
{
	return clock_ns(CLOCK_REALTIME);
}
