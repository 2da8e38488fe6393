/* A test's child processes, and the sockets that they may inherit. */
#ifndef RAILSCOPE_TESTS_CHILDREN_H
#define RAILSCOPE_TESTS_CHILDREN_H

#include <sys/types.h>

#include "tests/integration/rig.h"

/* As fork(). The child dies with its parent, and is not searched for leaks. */
pid_t child_fork(void);
/* Waits for it. Returns its exit status, or the negative of the signal that killed it. */
int child_wait(pid_t child);

/* Calls `chosen`, which may be NULL, for each TCP socket of this process, and counts its yeses. */
size_t count_sockets(bool (*chosen)(int fd));

#endif
