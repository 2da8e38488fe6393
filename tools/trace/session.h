/* One LTTng recording session of Railscope's events. Each step says on stderr why it failed. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct session {
	const char *directory; /* absolute */
	bool data_path;
	bool in_memory;

	char name[48]; /* empty unless the session exists */
	pid_t daemon;  /* 0 unless it was started for this session */
	pid_t guard;
};

/* Starts a session daemon if there is none. On failure, nothing is left behind. */
bool session_start(struct session *session);

/* Whether a process with our tracepoints has found the daemon. */
bool session_sees_processes(const struct session *session);

/* Writes out what an in-memory session holds now. */
bool session_snapshot(const struct session *session);

/* Completes the trace and removes the session, and our daemon unless others now use it. */
bool session_finish(struct session *session);
