#include "tools/run/child.h"

#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/options.h"
#include "plugin/util/numbers.h"
#include "tools/clock.h"

/* Seldom enough not to disturb ranks that are being timed. */
#define REAP_INTERVAL (20 * NS_PER_MS)

static volatile sig_atomic_t interruption;

static void note_interruption(int signal)
{
	interruption = signal;
}

void catch_interruptions(void)
{
	static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};

	for (size_t i = 0; i < COUNT_OF(signals); i++) {
		struct sigaction present;

		/* One that is ignored, as under nohup, stays so. */
		if (!sigaction(signals[i], NULL, &present) && present.sa_handler != SIG_IGN)
			sigaction(signals[i], &(struct sigaction){.sa_handler = note_interruption},
				  NULL);
	}
}

bool interrupted(void)
{
	return interruption;
}

void forget_interruption(void)
{
	interruption = 0;
}

static void become_child(pid_t parent, const char *name)
{
	static char title[80];
	struct text prefix = text_format("%s: %s", program_invocation_short_name, name);

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(EXIT_CANNOT_RUN);
	signal(SIGINT, SIG_IGN);
	signal(SIGTERM, SIG_DFL);
	snprintf(title, sizeof(title), "%.79s", prefix.s);
	program_invocation_short_name = title;
	/* warnx() writes in pieces, which must not mingle with those of other ranks. */
	setvbuf(stderr, NULL, _IOLBF, 0);
}

bool child_start(struct child *child, const char *name, int (*body)(void *), void *context)
{
	pid_t parent = getpid();

	*child = (struct child){.status = EXIT_CANNOT_RUN};
	snprintf(child->name, sizeof(child->name), "%s", name);
	fflush(NULL);

	pid_t pid = fork();

	if (pid < 0) {
		warn("cannot start %s", name);
		return false;
	}
	if (pid == 0) {
		become_child(parent, name);
		exit(body(context));
	}
	child->pid = pid;
	return true;
}

bool child_has_ended(struct child *child)
{
	int status;

	if (!child->pid)
		return true;
	if (waitpid(child->pid, &status, WNOHANG) != child->pid)
		return false;
	child->pid = 0;
	if (WIFSIGNALED(status))
		warnx("%s died: %s", child->name, strsignal(WTERMSIG(status)));
	child->status = WIFEXITED(status) && WEXITSTATUS(status) <= EXIT_CANNOT_RUN
				? WEXITSTATUS(status)
				: EXIT_PROBLEM;
	return true;
}

void child_stop(struct child *child, int signal)
{
	if (!child->pid)
		return;
	kill(child->pid, signal);
	while (waitpid(child->pid, NULL, 0) < 0 && errno == EINTR)
		;
	child->pid = 0;
}

int children_wait(struct child *children, size_t count)
{
	int worst = EXIT_FINE;

	for (;;) {
		size_t running = 0;

		for (size_t i = 0; i < count; i++) {
			if (!child_has_ended(&children[i]))
				running++;
			else if (children[i].status > worst)
				worst = children[i].status;
		}
		if (!running || worst != EXIT_FINE)
			break;
		if (interrupted()) {
			worst = EXIT_CANNOT_RUN;
			break;
		}
		nap(REAP_INTERVAL);
	}
	/* All at once, or each would have to die while the rest keep the CPUs busy. */
	for (size_t i = 0; i < count; i++) {
		if (children[i].pid)
			kill(children[i].pid, SIGKILL);
	}
	for (size_t i = 0; i < count; i++)
		child_stop(&children[i], SIGKILL);
	return worst;
}

void allow_many_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}
