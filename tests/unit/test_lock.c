#include "plugin/util/clock.h"
#include "plugin/util/lock.h"
#include "tests/support/suite.h"

enum { THREADS = 3, ADDITIONS = 5000 };

static struct lock lock = LOCK_INITIALIZER;
static volatile long total;

static void *add(void *unused)
{
	for (int i = 0; i < ADDITIONS; i++) {
		lock_take(&lock);

		long seen = total;

		if (i % 1000 == 0)
			sched_yield();
		total = seen + 1;
		lock_release(&lock);
	}
	return unused;
}

TEST(a_lock_has_one_holder_at_a_time)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		ck_assert_int_eq(pthread_create(&threads[i], NULL, add, NULL), 0);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	ck_assert_int_eq(total, (long)THREADS * ADDITIONS);
}

static void *add_one(void *unused)
{
	lock_take(&lock);
	total++;
	lock_release(&lock);
	return unused;
}

TEST(a_holder_that_retakes_a_lock_queues_behind_a_waiter)
{
	pthread_t waiter;

	lock_take(&lock);
	ck_assert_int_eq(pthread_create(&waiter, NULL, add_one, NULL), 0);
	while (!lock.wanted)
		sched_yield();
	lock_release(&lock);
	lock_take(&lock);
	ck_assert_int_eq(total, 1);
	lock_release(&lock);
	pthread_join(waiter, NULL);
}

TEST(a_wait_that_runs_out_leaves_the_lock_usable)
{
	lock_take(&lock);
	ck_assert(!lock_take_within(&lock, 3 * NS_PER_MS));
	lock_release(&lock);
	ck_assert(lock_try(&lock));
}
