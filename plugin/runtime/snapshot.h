/*
 * The regular look at every connection and path. It fills the state file's survey, and reports
 * what is stuck to the tracer and to NCCL's log. One thread at a time may take one.
 */
#pragma once

#include "plugin/runtime/comm.h"

/* How far a survey has got in one communicator. It begins with zeroes. */
struct survey_place {
	unsigned device;
	uint32_t conn;
};

void survey_begin(void);
/*
 * Needs the communicator's lock, and so looks at only so many connections in one call. Returns
 * whether there are more. The lock may be released before the next.
 */
bool survey_add(struct comm *comm, struct survey_place *place);
void survey_publish(void);
