/*
 * What init gives NCCL through ABI v11: a communicator that may be used after its finalize.
 *
 * In NCCL 2.28.3, a split that shares resources gets an init of its own, but its parent's service
 * thread makes all its connections, with the parent's context. Destroying the parent finalizes that
 * context, once, and the thread goes on to listen, connect and close for the child.
 *
 * In every other case NCCL has joined that thread before it calls finalize. So finalize is put off
 * only while the last thread to listen or connect still lives, and a later context, which could be
 * a child's, is open. An abort, which may close nothing, is thus still cleaned up at once.
 */
#pragma once

#include "plugin/core/comm.h"

struct context;

/* Takes the communicator over. Without memory it warns, finalizes that, and returns NULL. */
struct context *context_open(struct comm *comm);
/* For listen and connect. Starts the communicator again if it has ended, and warns if it cannot. */
struct comm *context_use(struct context *context);
/* Does nothing for NULL, or in a forked child for one of its parent's. */
void context_finalize(const struct context *context);
