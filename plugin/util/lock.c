#include "plugin/util/lock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "plugin/util/clock.h"

/* Most calls hold the lock for less time than it takes to fall asleep and be woken. */
enum { SPINS = 2000 };

/* A holder that is preempted between its look at `sleeping` and its release wakes nobody. */
static const struct timespec longest_sleep = {.tv_nsec = NS_PER_MS};

_Thread_local char lock_thread_mark;

void lock_init(struct lock *lock)
{
	*lock = (struct lock)LOCK_INITIALIZER;
}

void lock_wake(struct lock *lock)
{
	syscall(SYS_futex, &lock->held, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

static bool spin_for(struct lock *lock)
{
	for (int i = 0; i < SPINS; i++) {
		if (!lock->held && lock_grab(lock))
			return true;
	}
	return false;
}

/* Needs the turnstile, and gives it up. */
static bool take_next(struct lock *lock, int64_t deadline)
{
	lock->wanted = true;

	bool taken = spin_for(lock);

	lock->sleeping = !taken;
	while (!taken && !(taken = lock_grab(lock)) && clock_precise() < deadline)
		syscall(SYS_futex, &lock->held, FUTEX_WAIT_PRIVATE, 1, &longest_sleep, NULL, 0);
	lock->wanted = lock->sleeping = false;
	pthread_mutex_unlock(&lock->turnstile);
	return taken;
}

void lock_wait(struct lock *lock)
{
	for (int i = 0; i < SPINS && lock->wanted; i++)
		continue;
	pthread_mutex_lock(&lock->turnstile);
	take_next(lock, NEVER);
}

bool lock_take_within(struct lock *lock, int64_t ns)
{
	if (lock_try(lock))
		return true;

	int64_t deadline = clock_precise() + ns, on_wall = clock_wall() + ns;
	struct timespec end = {.tv_sec = on_wall / NS_PER_S, .tv_nsec = on_wall % NS_PER_S};

	return !pthread_mutex_timedlock(&lock->turnstile, &end) && take_next(lock, deadline);
}
