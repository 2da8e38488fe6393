/*
 * The regular look at every connection and path. It fills the state file's survey, and reports
 * what is stuck to the tracer and to NCCL's log. One thread at a time may take one.
 */
#ifndef RAILSCOPE_CORE_SURVEY_H
#define RAILSCOPE_CORE_SURVEY_H

#include "plugin/core/comm.h"

void survey_begin(void);
/* Needs the communicator's lock. */
void survey_add(struct comm *comm);
void survey_publish(void);

#endif
