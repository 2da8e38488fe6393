/* The process, where the profiler runs alone beside another transport. */
#include <pthread.h>

#include "plugin/runtime/profiling.h"
#include "plugin/runtime/timer.h"
#include "plugin/telemetry/state.h"
#include "plugin/util/clock.h"
#include "plugin/util/settings.h"
#include "plugin/util/signals.h"

/* Its holder takes no signals, since a handler may call exit or fork. */
static pthread_mutex_t life_lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local sigset_t mask_outside;
static bool exiting;

static void life_enter(void)
{
	mask_outside = signals_hold();
	pthread_mutex_lock(&life_lock);
}

static void life_leave(void)
{
	pthread_mutex_unlock(&life_lock);
	signals_resume(&mask_outside);
}

static void take_survey(void)
{
	struct draft draft = survey_begin();

	collectives_survey(&draft);
	survey_publish(&draft);
}

static int64_t tick(void)
{
	static int64_t survey_at;

	state_watch();
	state_beat(true);
	if (clock_precise() >= survey_at) {
		take_survey();
		survey_at = clock_precise() + STATE_HEARTBEAT_MS * NS_PER_MS;
	}
	return STATE_PULSE_MS / 2 * NS_PER_MS;
}

static void after_fork_in_child(void)
{
	timer_disown();
	collectives_disown();
	state_disown();
	life_leave();
}

static void install_hooks(void)
{
	pthread_atfork(life_enter, life_leave, after_fork_in_child);
}

static bool start(void)
{
	settings_load();
	return settings.collectives != COLLECTIVES_OFF && state_open() && timer_start(tick);
}

struct tracker *profiling_open(const struct profiled_comm *comm)
{
	static pthread_once_t hooks_once = PTHREAD_ONCE_INIT;
	struct tracker *tracker = NULL;

	pthread_once(&hooks_once, install_hooks);
	life_enter();
	if (!exiting && (collectives_open_count() || start()))
		tracker = tracker_open(comm);
	life_leave();
	return tracker;
}

void profiling_close(struct tracker *tracker)
{
	life_enter();
	tracker_close(tracker);
	if (state && !exiting && !collectives_open_count()) {
		timer_stop();
		take_survey();
	}
	life_leave();
}

__attribute__((destructor)) static void at_exit(void)
{
	life_enter();
	exiting = true;
	timer_stop();
	if (state) {
		take_survey();
		state_mark_exited();
	}
	life_leave();
}
