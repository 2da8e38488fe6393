/*
 * A communicator: from ABI v11 on one `init` call, and before that one of NCCL's service threads.
 *
 * Locking. One lock covers a communicator and all below it: hubs, stations, lanes, connections and
 * its counters. NCCL's two threads and the timer take it, each for one short call. The process's
 * lock covers the list of communicators, and is taken before this one, never after.
 */
#pragma once

#include "plugin/transfer/conn.h"
#include "plugin/util/lock.h"

struct comm {
	struct lock lock;
	atomic_bool
		frozen; /* the process is exiting, or is a fork's child: no call does anything */
	uint64_t id;
	int traffic_class; /* for hubs that are yet to open */
	int64_t used_at;   /* once its thread has ended */
	int64_t judged_at; /* by comm_is_abandoned() */
	int64_t seal_at;
	struct state_comm_slot *slot;
	_Atomic(struct hub *) hubs[DEVICES_MAX]; /* opened at first use; the timer peeks unlocked */

	/* Under the process's lock. */
	struct list link;
	bool orphaned;	      /* its thread has ended, so it ends with its last connection */
	int64_t linger_until; /* not 0 once it has ended, and stays only to deliver what it owes */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): takes a name */
#define for_each_hub(item, comm) \
	for (struct hub *item = comm_next_hub(comm, 0); item; \
	     item = comm_next_hub(comm, item->station.device->index + 1))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Warns if it fails. */
struct comm *comm_create(uint64_t id);
void comm_destroy(struct comm *comm);
/* The first open one, from this device on. */
struct hub *comm_next_hub(const struct comm *comm, unsigned device);

/* The rest need the lock. */

/* Opens it unless it is open. Warns if it fails. */
struct hub *comm_hub(struct comm *comm, const struct device *device);
/* Closes all its connections and listeners, half-made ones too. */
void comm_end(struct comm *comm);
/* Closes the connections that the caller was never given. */
void comm_drop_half_made(struct comm *comm);
bool comm_owes_delivery(const struct comm *comm);
/*
 * For one whose thread has ended: whether the caller is done with it. An abort leaves listeners
 * open, so those count only until nobody has called for as long as a connect would wait.
 */
bool comm_is_abandoned(struct comm *comm);

/* Now and then makes its new sockets close-on-exec. */
void comm_seal(struct comm *comm);
/* Removes what would outlast the process. */
void comm_at_exit(const struct comm *comm);
