/* A private state directory, which keeps a command's own ranks apart from the jobs on the host. */
#pragma once

#include <limits.h>

#include "common/reader.h"

struct scratch {
	char path[PATH_MAX]; /* empty if there is none */
};

/* Makes one under TMPDIR, /dev/shm or /tmp, and points RAILSCOPE_STATE_DIR at it. */
bool scratch_create(struct scratch *scratch);
void scratch_remove(struct scratch *scratch);

/* Calls `found` with the state of each process that has run there. */
void scratch_read(const struct scratch *scratch, bool wants_events,
		  void (*found)(void *context, const char *file,
				const struct state_snapshot *state),
		  void *context);
