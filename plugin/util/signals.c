#include "plugin/util/signals.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#include "plugin/util/numbers.h"

sigset_t signals_hold(void)
{
	/* One of these that is blocked kills the process, unseen by its crash reporter. */
	static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
	sigset_t held, before;

	sigfillset(&held);
	for (size_t i = 0; i < COUNT_OF(faults); i++)
		sigdelset(&held, faults[i]);
	pthread_sigmask(SIG_BLOCK, &held, &before);
	return before;
}

void signals_resume(const sigset_t *before)
{
	pthread_sigmask(SIG_SETMASK, before, NULL);
}

static const int coveted[] = {SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT};
static struct sigaction at_load[COUNT_OF(coveted)];

/* The library is linked with -z initfirst, so this runs before its dependencies' constructors. */
__attribute__((constructor)) static void note_handlers(void)
{
	for (size_t i = 0; i < COUNT_OF(coveted); i++)
		sigaction(coveted[i], NULL, &at_load[i]);
}

static bool is_usurped(int number)
{
	struct sigaction present;
	Dl_info place;

	return !sigaction(number, NULL, &present) && dladdr((void *)present.sa_handler, &place) &&
	       place.dli_fname && strstr(place.dli_fname, "/libinfinipath.");
}

void signals_give_back(void)
{
	for (size_t i = 0; i < COUNT_OF(coveted); i++) {
		if (is_usurped(coveted[i]))
			sigaction(coveted[i], &at_load[i], NULL);
	}
}
