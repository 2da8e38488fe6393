/*
 * A mutex that takes turns. NCCL's progress thread retakes its lock in a tight loop, and with a
 * plain mutex would starve the service thread and the timer. Here a thread that finds another one
 * waiting queues behind it. With nobody waiting, a take and a release cost one locked instruction
 * together, and a third of what a pthread mutex does.
 */
#pragma once

#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct lock {
	atomic_uint held;	      /* a futex */
	atomic_bool wanted, sleeping; /* by the thread that is next */
	_Atomic(const char *) holder; /* in debug builds */
	pthread_mutex_t turnstile;    /* held by the thread that is next */
};

#define LOCK_INITIALIZER \
	{ \
		.turnstile = PTHREAD_MUTEX_INITIALIZER \
	}

void lock_init(struct lock *lock);
__attribute__((cold)) void lock_wait(struct lock *lock);
/* For threads that must not hang on a holder that does. */
bool lock_take_within(struct lock *lock, int64_t ns);
__attribute__((cold)) void lock_wake(struct lock *lock);

/* Its address tells threads apart. */
extern _Thread_local char lock_thread_mark;

/* For assertions: whether this thread holds it. */
static inline bool lock_is_held(const struct lock *lock)
{
	return atomic_load_explicit(&lock->holder, memory_order_relaxed) == &lock_thread_mark;
}

static inline void lock_note_holder(struct lock *lock, bool held)
{
#ifndef NDEBUG
	assert(held != lock_is_held(lock));
	atomic_store_explicit(&lock->holder, held ? &lock_thread_mark : NULL, memory_order_relaxed);
#else
	(void)lock, (void)held;
#endif
}

/* Out of turn. */
static inline bool lock_grab(struct lock *lock)
{
	if (atomic_exchange_explicit(&lock->held, 1, memory_order_acquire))
		return false;
	lock_note_holder(lock, true);
	return true;
}

static inline bool lock_try(struct lock *lock)
{
	return !atomic_load_explicit(&lock->wanted, memory_order_relaxed) && lock_grab(lock);
}

static inline void lock_take(struct lock *lock)
{
	if (!lock_try(lock))
		lock_wait(lock);
}

/* It looks first, because the next holder may free the lock. */
static inline void lock_release(struct lock *lock)
{
	bool sleeping = atomic_load_explicit(&lock->sleeping, memory_order_relaxed);

	lock_note_holder(lock, false);
	atomic_store_explicit(&lock->held, 0, memory_order_release);
	if (sleeping)
		lock_wake(lock);
}
