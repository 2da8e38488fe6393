#include "tests/bench/made_up_time.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tools/clock.h"

#define EXPORTED    __attribute__((visibility("default")))
#define KERNEL_TICK (4 * NS_PER_MS)

static _Atomic int64_t made_up; /* 0 until it begins */
static int64_t tick_at;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
EXPORTED int clock_gettime(clockid_t clock, struct timespec *time)
{
	if (!made_up || (clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_COARSE))
		return (int)syscall(SYS_clock_gettime, clock, time);

	int64_t now = clock == CLOCK_MONOTONIC ? made_up : tick_at;

	*time = (struct timespec){now / NS_PER_S, now % NS_PER_S};
	return 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
EXPORTED int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
				    clockid_t clock, const struct timespec *deadline)
{
	typeof(&pthread_cond_clockwait) real = dlsym(RTLD_NEXT, "pthread_cond_clockwait");

	return made_up ? pthread_cond_wait(condition, mutex)
		       : real(condition, mutex, clock, deadline);
}

/* The nap lets a timer thread end its last real wait. */
void made_up_time_begin(void)
{
	made_up = tick_at = monotonic_now();
	nap(100 * NS_PER_MS);
}

void made_up_time_pass(int64_t ns)
{
	int64_t now = atomic_fetch_add(&made_up, ns) + ns;

	if (now - tick_at >= KERNEL_TICK)
		tick_at = now;
}
