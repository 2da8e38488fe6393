/*
 * A communicator: from ABI v11 on one `init` call, and before that one of NCCL's service threads.
 * It owns its connections and its counters, and nothing of the fabric's.
 */
#pragma once

#include "plugin/topology/catalog.h"
#include "plugin/util/list.h"
#include "state_file.h"

/* A communicator's place on one device. The worker's lock covers it. */
struct binding {
	struct comm *comm;
	struct worker *worker;
	struct list conns; /* and listeners */
	unsigned conn_count;
	int64_t paused_at, resume_at; /* protocol/pause.c; the second is 0 while none is paused */
	struct list link;	      /* among the worker's */
};

struct comm {
	uint64_t id;
	struct state_comm_slot *slot;
	bool spans_workers;	  /* so no one lock covers its counters */
	atomic_int traffic_class; /* for the devices that it has yet to use */
	_Atomic(struct binding *) bindings[DEVICES_MAX]; /* made at first use */

	/* Under the registry's lock. */
	struct list link;
	bool frozen;	   /* the process is exiting, or is a fork's child */
	bool orphaned;	   /* its thread has ended, so it ends with its last connection */
	int64_t used_at;   /* since then */
	int64_t judged_at; /* when that was last looked into */
};

/* Adds to one of its counters, under the lock of any of its workers. */
#define comm_count(comm, counter, change) \
	comm_add(comm, &(comm)->slot->counters.counter, (uint64_t)(change))

static inline void comm_add(const struct comm *comm, uint64_t *counter, uint64_t change)
{
	if (comm->spans_workers)
		__atomic_fetch_add(counter, change, __ATOMIC_RELAXED);
	else
		*counter += change;
}
