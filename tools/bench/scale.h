/* `railscope bench scale`: what many connections and many peers cost. */
#pragma once

#include "tools/run/link.h"

/* A client, which measures, and the servers that it is connected to. */
struct crowd {
	const char *plugin;
	const char *rails;
	int peers;
	int connections; /* to each peer */
	int64_t time;
};

/* What was not measured is left alone. */
struct crowd_figures {
	double empty_test_ns;
	double further_connection_ns;
	double idle_cpu_share;
	double pattern_messages_per_second;
};

enum crowd_work { WORK_CONNECT, WORK_EMPTY_TEST, WORK_IDLE, WORK_PATTERN };

enum { PATTERN_STEPS = 8, PATTERN_GROUP_MAX = 8, PATTERN_BYTES = 32 * 1024 };

/* Runs one trial in fresh processes, and returns their exit status. `figures` is shared memory. */
int crowd_run(const struct crowd *crowd, enum crowd_work work, struct crowd_figures *figures);

/*
 * NCCL's pattern, at either end: every link has PATTERN_STEPS requests in flight, and each receive
 * is a group of tagged buffers. Returns the messages that it moved, or 0 after a failure.
 */
uint64_t pattern_run(struct link *links, size_t count, uint64_t steps);

int scale_main(int argc, char **argv);
