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

enum { PATTERN_STEPS = 8, PATTERN_BYTES = 32 * 1024 };

/* Runs one trial in fresh processes, and returns their exit status. `figures` is shared memory. */
int crowd_run(const struct crowd *crowd, enum crowd_work work, struct crowd_figures *figures);

int scale_main(int argc, char **argv);
