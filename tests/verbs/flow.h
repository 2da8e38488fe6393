/* Verified traffic between the two hosts. */
#pragma once

#include "tests/verbs/hosts.h"

/* Both streams of one connection, which never run dry. */
struct flow {
	struct link link;
	struct stream tx;
	struct stream rx;
};

struct flow flow_open(void);
/* For a moment. */
void flow_run(struct flow *flow);
void flow_until_it_uses(struct flow *flow, const char *rail);
/* Lets what is posted arrive, and frees the buffers. */
void flow_finish(struct flow *flow);
/* Runs the flow through a fault of rail 0 or 1, given as lines for ip(), and through its repair. */
void flow_through_fault(struct flow *flow, const char *fault, int rail);
