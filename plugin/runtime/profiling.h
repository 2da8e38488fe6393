/*
 * What the profiler's tables need of the process: settings, a state file and a heartbeat. The
 * network plugin provides it in process.c, and the profiler's own library in plugin/profiler/.
 */
#pragma once

#include "plugin/telemetry/collectives.h"

/* NULL if its collectives are not followed. */
struct tracker *profiling_open(const struct profiled_comm *comm);
void profiling_close(struct tracker *tracker);
