#include "tests/sim/timer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "tests/sim/caller/host.h"
#include "tests/sim/faults.h"
#include "tests/sim/serial.h"

/* The thread ticks more often than it is asked to, so as to meet the callers more often. */
enum { THREAD_PAUSE_US = 300 };

static int64_t (*plugin_tick)(void);

static void ring_timer(struct alarm *alarm)
{
	hosts_hide_paused();

	int64_t pause = plugin_tick();

	if (pause != NEVER)
		alarm_set(alarm, pause ? pause + draw_between(0, scenario.timer_lateness)
				       : scenario.timer_haste);
}

static struct alarm timer = {.ring = ring_timer};

static pthread_t thread;
static atomic_bool stopping;

static void *run_thread(void *unused)
{
	while (!stopping) {
		if (plugin_tick())
			usleep(THREAD_PAUSE_US);
	}
	return unused;
}

static bool start_fails(void)
{
	SERIALIZE();
	if (!faults_take_allocation())
		return false;
	tell("the timer's thread does not start");
	report->tallies[TALLY_FAILED_CALLS]++;
	return true;
}

bool timer_start(int64_t (*tick)(void))
{
	if (plugin_tick)
		return true;
	if (start_fails())
		return false;
	plugin_tick = tick;
	stopping = false;
	if (scenario.form == FORM_THREADS)
		return !pthread_create(&thread, NULL, run_thread, NULL);
	alarm_set(&timer, 0);
	return true;
}

void timer_stop(void)
{
	stopping = true;
	if (plugin_tick && scenario.form == FORM_THREADS)
		pthread_join(thread, NULL);
	plugin_tick = NULL;
	alarm_cancel(&timer);
}

void timer_disown(void)
{
	timer_stop();
}

void timer_wake(void)
{
	if (plugin_tick && scenario.form != FORM_THREADS)
		alarm_hasten(&timer, 0);
}

bool timer_is_set(void)
{
	return timer.place;
}
