/*
 * A communicator: from ABI v11 on one `init` call, and before that one of NCCL's service threads.
 * It owns its connections and its counters, and nothing of the fabric's.
 */
#pragma once

#include "plugin/telemetry/series.h"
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

	/* Whose move it is: see binding_waits(). */
	unsigned busy[DIRECTION_COUNT]; /* connections with work */
	unsigned unanswered;		/* receives that have completed since the last send */
	bool has_sent;
	bool waits;
	int64_t booked_at;
	uint64_t network_ns; /* these two since the last snapshot */
	unsigned messages;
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
	struct {
		double fresh_ns, fresh_messages; /* since the last survey */
		struct series network, messages;
	} pace;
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

/*
 * Whether the next move is the network's or a peer's. NCCL posts receives far ahead of the GPU, so
 * those alone do not show it: a rank that has received, and has not sent since, is taken to be at
 * work. That holds for as many messages as NCCL's buffers do; beyond them it only receives.
 */
static inline bool binding_waits(const struct binding *binding)
{
	enum { NCCL_STEPS = 8 };
	bool at_work = binding->has_sent && binding->unanswered &&
		       binding->unanswered <= NCCL_STEPS * binding->conn_count;

	return binding->busy[DIRECTION_SEND] || (binding->busy[DIRECTION_RECV] && !at_work);
}

static inline void binding_book_wait(struct binding *binding, int64_t now)
{
	int64_t waited = binding->waits ? MAX(now - binding->booked_at, 0) : 0;

	comm_count(binding->comm, network_ns, waited);
	binding->network_ns += (uint64_t)waited;
	binding->booked_at = now;
}

/* After any change to what binding_waits() looks at. */
static inline void binding_update(struct binding *binding, int64_t now)
{
	if (binding->waits == binding_waits(binding))
		return;
	binding_book_wait(binding, now);
	binding->waits = !binding->waits;
}
