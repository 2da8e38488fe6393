/*
 * The regular look at every connection and path. It fills the state file's survey, and reports
 * what is stuck to the tracer and to NCCL's log. One thread at a time may take one.
 */
#pragma once

#include "plugin/core/worker.h"

void snapshot_begin(void);
/*
 * Needs the worker's lock, and so looks at only so many connections in one call. Returns whether
 * there are more. `next_conn` begins as 0, and the lock may be released before the next call.
 */
bool snapshot_add(struct worker *worker, uint32_t *next_conn);
void snapshot_publish(void);
