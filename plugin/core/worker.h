/*
 * A worker is what communicators share of a device: an iface on each rail, and the workers of other
 * processes that it knows, its peers.
 *
 * Locking. The worker's lock covers all that it reaches: rails, peers, paths, connections, requests
 * and registrations. NCCL's threads and the timer take it, each for one short call, and no thread
 * holds two at once. The registry's lock is taken before it, never after.
 *
 * Code that runs under the lock only marks what is to be done, in the lists below. The steps of
 * runtime/progress.c then do it, so that nothing is ever re-entered.
 */
#pragma once

#include <assert.h>

#include "plugin/core/comm.h"
#include "plugin/core/load.h"
#include "plugin/protocol/wire.h"
#include "plugin/transport/transport.h"
#include "plugin/util/backoff.h"
#include "plugin/util/lock.h"
#include "plugin/util/pool.h"

/* So long a gap between two polls, the timer's included, means that the process was stopped. */
#define SUSPENDED_AFTER NS_PER_S

enum { RECENT_ERRORS = 4 };

/* Where peers write to. protocol/revoke.c owns it. */
struct own_target {
	struct address address; /* as announced in this epoch */
	uint32_t epoch;
	bool untold;  /* no peer knows of this epoch yet */
	bool missing; /* the endpoint would not open */
};

/* Whether a rail can move data to and from a region. core/registration.c owns it. */
enum access {
	ACCESS_UNREGISTERED, /* the rail is not open, or has refused it so far */
	ACCESS_UNPROVEN,
	ACCESS_DISPROVEN,
	ACCESS_READY,
	ACCESS_COUNT,
};

/* A count of bytes, read a few times a second. */
struct meter {
	uint64_t bytes;
	int64_t read_at;
	double rate; /* bytes a nanosecond, between the last two readings */
};

static inline void meter_read(struct meter *meter, uint64_t bytes, int64_t now)
{
	/* A counter of the state file falls to zero if that is cut short. */
	double rate =
		(double)(bytes - MIN(meter->bytes, bytes)) / (double)MAX(now - meter->read_at, 1);

	*meter = (struct meter){bytes, now, meter->read_at ? rate : 0};
}

struct rail {
	struct worker *worker;
	struct iface *iface; /* NULL until the NIC has been opened */
	struct rail_counters *counters;
	int64_t hot_until;   /* polled on every call until then */
	int64_t warm_until;  /* a standby is polled only by the keepalive after that */
	int64_t received_at; /* its latest stripe */
	struct load load;
	uint8_t index;
	enum rail_role role;
	uint8_t renewals; /* a bit for each endpoint to renew */
	struct {
		int64_t first, last; /* 0 for an endpoint that has sent nothing */
	} used[ENDPOINT_COUNT];

	struct own_target target; /* unless each peer has its own */

	/* The writer is to be renewed, once the stripes that are worth keeping have been acked. */
	int64_t drain_until; /* 0 unless it is */
	uint32_t abandoned_stripes;

	/* The answer owed to a prober that is none of our peers. health/reply.c owns it. */
	struct reject {
		int64_t expires; /* 0 when none is owed */
		destination to;
		struct backoff backoff;
		struct probe message;
		unsigned strangers; /* addresses resolved only for this */
		destination last_stranger;
	} reject;

	/* Provider errors that have been reported, and are not reported again for a while. */
	struct recent_error {
		int64_t expires;
		int error;
		int vendor_code;
		bool warned;
	} recent_errors[RECENT_ERRORS];

	/* Its NIC's counters. health/nic_evidence.c owns it. */
	struct {
		int watch;
		uint64_t awaited; /* the reading that follows a failover; 0 once it has come */
		int64_t give_up_at;
		unsigned warnings;
		int64_t warnings_renewed_at;
	} evidence;

	/* The next try, once its link is up; NEVER if it is open or never will be. */
	int64_t open_at;
	unsigned regions[ACCESS_COUNT];
	int64_t register_at; /* the next try for those that it has refused */
	bool has_refused[2]; /* host memory, and GPU memory */
	struct meter sent, received;
	unsigned link_losses, address_changes; /* the NIC's counts, as last seen */
	bool warned_of_detour;
	const struct rail_spec *spec;
	struct state_rail_slot *slot;
};

struct worker {
	struct lock lock;
	atomic_bool attended; /* a caller has polled since the timer last looked */
	atomic_bool
		frozen; /* the process is exiting, or is a fork's child: no call does anything */
	const struct transport *transport;
	const struct transport_caps *caps;
	int64_t now; /* as of this call; never goes back */
	uint32_t polls;
	uint32_t hot_rails; /* a bit for each whose `hot_until` the keepalive has not seen pass */
	uint8_t rail_count; /* the device's own, and then its standbys */

	/* What is to be done. */
	struct list failed;   /* connections whose work has yet to be cancelled */
	struct list changed;  /* peers whose paths have changed */
	struct list revoking; /* peers with a target to close, or a path to disconnect */
	struct list writing;  /* peers with stripes to post */
	struct list refused;  /* those whose stripes the transport would not take, in turn */
	struct list flushing; /* reads that a flush waits for */
	struct list sending;  /* peers with packets to post */
	int64_t transmit_at;  /* none of those is due before then; NEVER only if there are none */
	struct list owing;    /* peers that are owed an acknowledgement */
	struct list probing;  /* paths with a probe or a reply to post */
	int64_t probing_at;
	bool renewals_due;
	bool rejects_due;
	bool epochs_untold;
	bool draining;
	bool pauses;
	bool evidence_due;

	/* health/keepalive.c */
	int64_t keepalive_at;
	int64_t kept_alive_at;
	int64_t lag; /* the longest recent time from one keepalive to the next */
	int64_t scan_at;
	struct list awake;	/* peers that are being probed */
	struct list alert;	/* those of them that each keepalive looks at */
	unsigned watched_paths; /* as last counted; these two bound the rate of probing */
	unsigned hurried_paths;

	/* health/protection.c */
	enum protection protection;
	int64_t protection_since;
	int64_t stranded_since; /* 0 unless its own rails serve nobody */

	int64_t deadlines_at;
	int64_t resumed_at;	/* after this process was itself suspended */
	bool old_targets_known; /* to a peer that has yet to acknowledge their end */
	bool sent_eager;	/* since an eager message last came; for protocol/ack.c */
	bool lively;		/* more than routine probing has happened; for the timer to clear */

	struct pool conns, requests, recv_buffers, unexpected, cts, stripes, packets, readbacks;
	struct rail rails[DEVICE_RAILS_MAX];
	struct list peers;
	void *peers_by_id;
	struct peer *last_heard; /* spares most lookups */
	void *regions_by_range;
	struct list regions;
	uint64_t region_count;

	const struct device *device;
	int traffic_class;
	struct gpu_abilities gpu; /* of all its rails together */
	struct introduction self;

	/* It has lost a control message for good, and takes no more communicators. */
	atomic_bool spoilt;

	/* These change under the registry's lock as well. */
	struct list bindings;
	unsigned binding_count;
	int64_t linger_until; /* not 0 once it has ended, and stays only to deliver what it owes */
	int64_t descriptors_at;
	struct list link;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): takes a name */
#define for_each_rail(item, worker) \
	for (struct rail *item = (worker)->rails; item < (worker)->rails + (worker)->rail_count; \
	     item++)
/* NOLINTEND(bugprone-macro-parentheses) */

#define assert_locked(worker) assert(lock_is_held(&(worker)->lock))

/* With empty pools and no peers. Warns of what fails, and succeeds if any rail opens. */
struct worker *worker_open(const struct device *device, int traffic_class,
			   const struct iface_handlers *handlers);
/* For a rail whose link was down at first. Returns whether it has opened just now. */
bool rail_open_if_due(struct rail *rail, const struct iface_handlers *handlers);
/* Its connections must have been closed. Runs no handler. */
void worker_close(struct worker *worker);

static inline int64_t worker_clock(struct worker *worker)
{
	int64_t now = clock_coarse();

	return worker->now = MAX(worker->now, now);
}

static inline int64_t worker_clock_precise(struct worker *worker)
{
	return worker->now = clock_precise();
}

/*
 * The factor by which waits for a peer are stretched. A dial or a probe takes several polls at both
 * ends, so it takes longer on a host that is short of CPU. To give up there would only add the work
 * of dialling again, for every peer at once, and the job would never catch up.
 */
int64_t worker_stretch(const struct worker *worker);
/* Keeps the figure behind that up to date. */
void worker_note_keepalive(struct worker *worker);

/* The id by which events of the worker's own are reported: that of its oldest communicator. */
uint64_t worker_comm_id(const struct worker *worker);

/* A bit for each rail on which a stripe has lately arrived. */
uint16_t rails_receiving(struct worker *worker);

/* Marks an endpoint for renewal. */
void rail_renew(struct rail *rail, enum endpoint role);
/* The same, if it began to send more than `age` ago. */
void rail_renew_if_older(struct rail *rail, enum endpoint role, int64_t age);
/* The endpoint for a message that is no packet, where the path's packets take this one. */
static inline enum endpoint rail_probe_endpoint(const struct rail *rail, enum endpoint role)
{
	return rail->worker->caps->probes_by_datagram ? ENDPOINT_PROBE : role;
}

/* Returns false if it must be tried again. */
bool rail_send(struct rail *rail, enum endpoint role, destination to, struct header *message,
	       size_t size);

/* For packets and stripes. A probe can wait for its rail's turn. */
static inline void rail_keep_hot(struct rail *rail)
{
	struct worker *worker = rail->worker;

	worker->hot_rails |= 1U << rail->index;
	rail->hot_until = worker->now + 12 * NS_PER_MS; /* past the coarse clock's next tick */
	rail->warm_until = worker->now + 10 * NS_PER_S;
}
