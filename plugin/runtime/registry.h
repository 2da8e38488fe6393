/*
 * The process's communicators and workers, and which belongs to which. A worker opens for a
 * communicator, and ends after the last that it serves.
 */
#pragma once

#include "plugin/core/worker.h"

extern struct registry {
	struct lock lock; /* taken before any worker's */
	struct list comms;
	struct list workers;
} registry;

/* These take the lock. The two that return a pointer warn if they fail. */

struct comm *registry_add_comm(uint64_t id);
/* Gives the communicator a worker on this device, unless it has one. Calls must not overlap. */
struct binding *registry_bind(struct comm *comm, const struct device *device);
bool registry_empty(void);

/* These need it. */

/* Closes all its connections and listeners, half-made ones too, and frees it. */
void registry_end_comm(struct comm *comm);
/* Closes a worker that has ended, once it owes no acks or their time is up. */
void registry_reap(struct worker *worker);

/* In the child of a fork. */
void registry_disown(void);

/* NOLINTBEGIN(bugprone-macro-parentheses): takes a name */
#define for_each_binding(item, comm) \
	for (struct binding *item = binding_from(comm, 0); item; \
	     item = binding_from(comm, item->worker->device->index + 1))
/* NOLINTEND(bugprone-macro-parentheses) */

/* The communicator's first, from this device on. */
struct binding *binding_from(const struct comm *comm, unsigned device);
