/*
 * A mutex that takes turns. NCCL's progress thread retakes its lock in a tight loop, and with a
 * plain mutex would starve the service thread and the timer. Here a thread that finds another one
 * waiting queues behind it.
 */
#ifndef RAILSCOPE_BASE_LOCK_H
#define RAILSCOPE_BASE_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct lock {
	pthread_mutex_t mutex;
	pthread_mutex_t turnstile; /* held by the thread that is next */
	atomic_bool wanted;
};

void lock_init(struct lock *lock);
void lock_wait(struct lock *lock);
/* For threads that must not hang on a holder that does. */
bool lock_take_within(struct lock *lock, int64_t ns);

static inline bool lock_try(struct lock *lock)
{
	return !atomic_load_explicit(&lock->wanted, memory_order_relaxed) &&
	       pthread_mutex_trylock(&lock->mutex) == 0;
}

static inline void lock_take(struct lock *lock)
{
	if (!lock_try(lock))
		lock_wait(lock);
}

static inline void lock_release(struct lock *lock)
{
	pthread_mutex_unlock(&lock->mutex);
}

#endif
