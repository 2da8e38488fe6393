#include "tests/integration/children.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DESCRIPTORS_MAX = 1024 };

static bool in_child;

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

/* What the parent's other threads pointed to would seem lost. */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void)
{
	return in_child;
}
#endif

#ifdef __SANITIZE_THREAD__
__attribute__((visibility("default"))) const char *__tsan_default_options(void);

/* It would spend a second at each exit that leaves threads, and object to exit() in a handler. */
const char *__tsan_default_options(void)
{
	return "atexit_sleep_ms=20:report_signal_unsafe=0";
}
#endif

pid_t child_fork(void)
{
	fflush(NULL);

	pid_t child = fork();

	REQUIRE(child >= 0, "cannot fork");
	in_child |= !child;
	if (!child)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return child;
}

int child_wait(pid_t child)
{
	int status = 0;

	UNTIL (waitpid(child, &status, WNOHANG) == child)
		sleep_ms(1);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

size_t count_sockets(bool (*chosen)(int fd))
{
	size_t count = 0;

	for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS_MAX; fd++) {
		int protocol = 0;

		getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &(socklen_t){sizeof(protocol)});
		count += protocol == IPPROTO_TCP && (!chosen || chosen(fd));
	}
	return count;
}
