/*
 * Keeps fork and tracepoints apart. A tracepoint is an RCU reader, and at exit LTTng waits for
 * every reader. A child would wait for ever for one whose thread the fork has left behind.
 */
#pragma once

#include <stdbool.h>

/* Around each call to the tracer. */
void trace_gate_enter(void);
void trace_gate_leave(void);

/* The last step before a fork, since threads wait at the gate with their locks held. */
void trace_gate_before_fork(void);
void trace_gate_after_fork(bool in_child);
