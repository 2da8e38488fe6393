#include "plugin/base/lock.h"

#include <time.h>

#include "plugin/base/clock.h"

void lock_init(struct lock *lock)
{
	*lock = (struct lock){PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER, false};
}

void lock_wait(struct lock *lock)
{
	pthread_mutex_lock(&lock->turnstile);
	lock->wanted = true;
	pthread_mutex_lock(&lock->mutex);
	lock->wanted = false;
	pthread_mutex_unlock(&lock->turnstile);
}

bool lock_take_within(struct lock *lock, int64_t ns)
{
	if (lock_try(lock))
		return true;

	int64_t end = clock_wall() + ns;
	struct timespec deadline = {.tv_sec = end / NS_PER_S, .tv_nsec = end % NS_PER_S};

	if (pthread_mutex_timedlock(&lock->turnstile, &deadline))
		return false;
	lock->wanted = true;

	bool taken = pthread_mutex_timedlock(&lock->mutex, &deadline) == 0;

	lock->wanted = false;
	pthread_mutex_unlock(&lock->turnstile);
	return taken;
}
