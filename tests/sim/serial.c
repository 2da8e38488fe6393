#include "tests/sim/serial.h"

#include <pthread.h>

#ifdef __SANITIZE_THREAD__
#define ANNOTATE(what) \
	({ \
		void Annotate##what(const char *file, int line); \
		Annotate##what(__FILE__, __LINE__); \
	})
#else
#define ANNOTATE(what) ((void)0)
#endif

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local unsigned depth;

void serial_enter(void)
{
	if (depth++)
		return;
	ANNOTATE(IgnoreSyncBegin);
	ANNOTATE(IgnoreReadsBegin);
	ANNOTATE(IgnoreWritesBegin);
	pthread_mutex_lock(&mutex);
}

void serial_leave(void)
{
	if (--depth)
		return;
	pthread_mutex_unlock(&mutex);
	ANNOTATE(IgnoreWritesEnd);
	ANNOTATE(IgnoreReadsEnd);
	ANNOTATE(IgnoreSyncEnd);
}
