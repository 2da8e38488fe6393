/*
 * A hub is a station with its connections and their transfers. It has no lock of its own: every
 * call holds the lock of the communicator that owns it.
 */
#pragma once

#include <stdatomic.h>

#include "plugin/rail/peer.h"

/* So long a gap between two polls, the timer's included, means that the process was stopped. */
#define SUSPENDED_AFTER NS_PER_S

struct hub {
	struct comm *owner;
	struct comm_counters *counters;
	atomic_bool attended; /* the caller has polled since the timer last looked */
	struct list hungry;   /* partners with stripes to post */
	struct list refused;  /* those whose posts the provider would not take, in turn */
	struct list flushing;
	int64_t deadlines_at;
	int64_t resumed_at;	  /* after this process was itself suspended */
	struct gpu_abilities gpu; /* of all its rails together */
	struct pool conns, requests, offers, stripes, slots, held, readbacks;
	struct station station;

	struct list conn_list;
	struct list partners;
	void *regions;
	uint64_t region_count;
	uint32_t epochs[DEVICE_RAILS_MAX];		   /* of each rail's write target */
	struct address target_addresses[DEVICE_RAILS_MAX]; /* as announced in those epochs */
	uint32_t targets_untold;  /* a bit for each rail whose new one no peer knows yet */
	bool old_targets_known;	  /* to a peer that has yet to acknowledge their end */
	uint32_t targets_missing; /* a bit for each rail on which it would not open */
};

/* Where one of a partner's rails takes writes. */
struct target {
	struct address
		address; /* none before it is announced, and once we have asked to fence it */
	uint32_t epoch;
};

/* How this side posts writes on one path. */
struct outlet {
	destination to; /* the target, resolved at first use */
	struct backoff backoff;
};

/* The reports of a partner's stripes, for receipt.c. */
struct receipts {
	int64_t landed_at;
	int64_t gap;	  /* between landings, on average */
	int64_t next_by;  /* when another is overdue; 0 where packets are cheap */
	int64_t first_at; /* of the reports that wait */
	uint32_t waiting;
	uint32_t prompt; /* so many more leave at once */
	uint32_t penalty;
};

/* A peer with which there have been connections. */
struct partner {
	struct hub *hub;
	struct peer *peer;
	struct list sends;   /* requests that are not yet all cut into stripes */
	struct list ready;   /* stripes to post, or to post again */
	struct list flight;  /* stripes posted, oldest first */
	uint64_t backlog;    /* the bytes of all three */
	int64_t progress_at; /* when the backlog began, or a stripe last landed */
	struct list hungry;
	struct list refused;
	struct receipts receipts;

	struct list conns;
	struct list handshakes; /* those of them that are not yet connected */
	bool lost;		/* as of the last check of deadlines */
	bool announced;		/* it knows our present targets */
	uint32_t epoch_mark;	/* in the stream, as of our latest epoch */
	struct list link;
	uint32_t writers_told; /* a bit for each rail whose present writer it has been told of, */
	uint32_t writers_marks[DEVICE_RAILS_MAX]; /* and where in the stream */
	struct target targets[DEVICE_RAILS_MAX];
	struct outlet outlets[]; /* one for each path */
};

static inline struct hub *hub_of(const struct station *station)
{
	return owner_of(station, struct hub, station);
}

/* Warns if it fails. */
struct hub *hub_open(struct comm *owner, const struct device *device, uint64_t comm,
		     int traffic_class, struct comm_counters *counters,
		     const struct station_handlers *handlers);
/* Its connections must have been closed. */
void hub_close(struct hub *hub);

/* NULL for want of memory. */
struct partner *partner_of(struct peer *peer);

/* Carries out what was marked and queued. It must follow any failure before the caller hears. */
void hub_flush(struct hub *hub);
/* The same, but the records stay queued until the caller polls, so that more can join them. */
void hub_post(struct hub *hub);
/*
 * Reads the fabric, checks deadlines, and carries out all that follows except for transmitting the
 * records. Returns how many completions there were.
 */
unsigned hub_poll(struct hub *hub, bool all_rails);

static inline unsigned hub_progress(struct hub *hub, bool all_rails)
{
	unsigned handled = hub_poll(hub, all_rails);

	station_transmit(&hub->station);
	return handled;
}

/* Keeps the timer away for a tick. */
static inline void hub_note_caller(struct hub *hub)
{
	atomic_store_explicit(&hub->attended, true, memory_order_relaxed);
}

/* For a call that does not poll. While the caller polls, its last poll's time is near enough. */
static inline int64_t hub_clock(struct hub *hub)
{
	return atomic_load_explicit(&hub->attended, memory_order_relaxed)
		       ? hub->station.now
		       : station_clock(&hub->station);
}

/* The same as hub_progress(), for the caller's threads. */
static inline void hub_attend(struct hub *hub, bool all_rails)
{
	hub_note_caller(hub);
	hub_progress(hub, all_rails);
}

/* Whether a live peer has yet to acknowledge what our caller was told is done. */
bool hub_owes_delivery(const struct hub *hub);
/* Tells its peers that it is ending. */
void hub_take_leave(struct hub *hub);
