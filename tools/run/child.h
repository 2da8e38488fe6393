/* The processes that a command starts. None outlives the command, however that ends. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "common/text.h"

struct child {
	pid_t pid;  /* 0 unless it is running, or waits to be reaped */
	int status; /* once it has ended: an enum exit_status */
	char name[32];
};

/*
 * Runs `body` in a new process, which exits with what that returns. The terminal's Ctrl-C does not
 * reach it: the command decides how its children end.
 */
bool child_start(struct child *child, const char *name, int (*body)(void *), void *context);

/* Does not wait. A death by signal is reported on stderr. */
bool child_has_ended(struct child *child);

/* Sends the signal, and waits for the end. */
void child_stop(struct child *child, int signal);

/*
 * Waits until all have ended, and returns the worst exit status. The first failure, or an
 * interruption, ends the rest, which would otherwise wait for their peer.
 */
int children_wait(struct child *children, size_t count);

/* From here on SIGINT, SIGTERM, SIGHUP and SIGPIPE only make interrupted() true. */
void catch_interruptions(void);
bool interrupted(void);
/* For an orderly end, which a second interruption may cut short. */
void forget_interruption(void);

/* Raises the limit on open files as far as it goes, for children too. */
void allow_many_descriptors(void);
