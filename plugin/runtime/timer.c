#include "plugin/runtime/timer.h"

#include <pthread.h>
#include <time.h>

#include "plugin/util/clock.h"
#include "plugin/util/signals.h"

static struct timer {
	pthread_mutex_t mutex;
	pthread_cond_t changed;
	bool woken;
	bool stopping;
	bool running;
	pthread_t thread;
	int64_t (*tick)(void);
} timer = {.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

/* Returns false when it is time to stop. */
static bool sleep_for(int64_t ns)
{
	int64_t end = clock_precise() + (ns == NEVER ? 3600 * NS_PER_S : ns);
	struct timespec deadline = {.tv_sec = end / NS_PER_S, .tv_nsec = end % NS_PER_S};

	pthread_mutex_lock(&timer.mutex);
	while (ns && !timer.woken &&
	       !pthread_cond_clockwait(&timer.changed, &timer.mutex, CLOCK_MONOTONIC, &deadline))
		continue;
	timer.woken = false;

	bool go_on = !timer.stopping;

	pthread_mutex_unlock(&timer.mutex);
	return go_on;
}

static void *run(void *unused)
{
	pthread_setname_np(pthread_self(), "railscope");
	while (sleep_for(timer.tick()))
		continue;
	return unused;
}

bool timer_start(int64_t (*tick)(void))
{
	if (timer.running)
		return true;
	timer.tick = tick;
	timer.stopping = false;

	sigset_t mask = signals_hold();

	timer.running = pthread_create(&timer.thread, NULL, run, NULL) == 0;
	signals_resume(&mask);
	return timer.running;
}

static void signal_thread(bool stop)
{
	pthread_mutex_lock(&timer.mutex);
	timer.woken = true;
	timer.stopping |= stop;
	pthread_cond_signal(&timer.changed);
	pthread_mutex_unlock(&timer.mutex);
}

void timer_wake(void)
{
	signal_thread(false);
}

void timer_stop(void)
{
	if (!timer.running)
		return;
	signal_thread(true);
	pthread_join(timer.thread, NULL);
	timer.running = false;
}

void timer_disown(void)
{
	timer = (struct timer){.mutex = PTHREAD_MUTEX_INITIALIZER,
			       .changed = PTHREAD_COND_INITIALIZER};
}
