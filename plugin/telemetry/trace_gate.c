#include "plugin/telemetry/trace_gate.h"

#include <pthread.h>
#include <time.h>

/* The wait is bounded, because a signal handler may fork in the middle of a tracepoint. */
enum { FORK_PATIENCE_S = 5 };

/* With the default kind, threads that trace all the time could keep a fork waiting. */
static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static _Thread_local bool closed_for_fork;

void trace_gate_enter(void)
{
	pthread_rwlock_rdlock(&gate);
}

void trace_gate_leave(void)
{
	pthread_rwlock_unlock(&gate);
}

void trace_gate_before_fork(void)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += FORK_PATIENCE_S;
	closed_for_fork = !pthread_rwlock_timedwrlock(&gate, &deadline);
}

void trace_gate_after_fork(bool in_child)
{
	if (in_child)
		gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
	else if (closed_for_fork)
		pthread_rwlock_unlock(&gate);
}
