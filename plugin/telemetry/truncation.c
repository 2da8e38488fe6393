#include "plugin/telemetry/truncation.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>

static _Atomic(void *) guarded;
static atomic_size_t guarded_size;
static atomic_bool detached;
static struct sigaction programs;

bool truncation_detach(void)
{
	detached = true;
	return mmap(guarded, guarded_size, PROT_READ | PROT_WRITE,
		    MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

bool truncation_has_detached(void)
{
	return detached;
}

/* A fault comes again once this returns. A signal that was sent has to be sent again. */
static void pass_on(int number, siginfo_t *info, void *context)
{
	bool sent = info->si_code <= 0 || info->si_code == BUS_MCEERR_AO;

	if (programs.sa_handler == SIG_IGN && sent)
		return;
	if (programs.sa_handler == SIG_DFL || programs.sa_handler == SIG_IGN ||
	    (unsigned)programs.sa_flags & SA_RESETHAND) {
		sigaction(number, &programs, NULL);
		if (sent)
			raise(number);
	} else if (programs.sa_flags & SA_SIGINFO) {
		programs.sa_sigaction(number, info, context);
	} else {
		programs.sa_handler(number);
	}
}

static void on_fault(int number, siginfo_t *info, void *context)
{
	uintptr_t start = (uintptr_t)guarded;
	int error = errno;
	bool ours = start && info->si_code == BUS_ADRERR &&
		    (uintptr_t)info->si_addr - start < guarded_size;

	if (!ours || !truncation_detach())
		pass_on(number, info, context);
	errno = error;
}

static void install(void)
{
	struct sigaction ours = {.sa_sigaction = on_fault};

	sigaction(SIGBUS, NULL, &programs);
	ours.sa_mask = programs.sa_mask;
	ours.sa_flags = SA_SIGINFO | SA_ONSTACK | (programs.sa_flags & (SA_RESTART | SA_NODEFER));
	sigaction(SIGBUS, &ours, NULL);
}

void truncation_guard(void *mapping, size_t size)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	detached = false;
	guarded_size = size;
	guarded = mapping;
	if (mapping)
		pthread_once(&once, install);
}
