/*
 * A station is one communicator's presence on one device: its rails, and the stations of other
 * processes that it knows, its peers. It has no lock of its own.
 *
 * Work takes three steps, and only the first and second run handlers:
 *   station_poll()      reads completions, and judges paths when that is due
 *   station_settle()    renews the endpoints that were marked for it
 *   station_transmit()  posts the messages that were queued
 * A handler only marks and queues, so nothing here is ever re-entered.
 */
#pragma once

#include "plugin/protocol/wire.h"
#include "plugin/rail/load.h"
#include "plugin/rail/provider_errors.h"
#include "plugin/topology/catalog.h"
#include "plugin/transport/ofi/iface.h"
#include "plugin/util/backoff.h"
#include "plugin/util/pool.h"

struct path;
struct peer;

struct rail {
	struct station *station;
	struct lane *lane; /* NULL if the NIC could not be opened */
	struct rail_counters *counters;
	int64_t hot_until; /* polled on every call until then */
	struct load load;
	uint8_t index;
	uint8_t renewals; /* a bit for each endpoint to renew */
	bool warned_of_detour;
	unsigned strangers; /* addresses resolved only for a rebuff */
	destination last_stranger;
	int64_t used_since[ENDPOINT_COUNT]; /* 0 for one that has sent nothing */
	const struct rail_spec *spec;
	struct state_rail_slot *slot;
	struct recent_error recent_errors[RECENT_ERRORS];
};

struct station_handlers {
	/* Records come once each and in order. Returns false for one that makes no sense. */
	bool (*record)(struct peer *peer, const struct record *record, struct rail *rail);
	void (*landed)(struct rail *rail, uint32_t data);
	void (*written)(struct lane_op *op, bool ok);
	void (*read)(struct lane_op *op, bool ok);
	/* That endpoint was closed, and nothing more will be heard from it. */
	void (*renewed)(struct rail *rail, enum endpoint role);
	/* The stripes on this path may never arrive. */
	void (*stalled)(struct path *path);
	/* A path may have become usable, or an urgent record has been acknowledged. */
	void (*advanced)(struct peer *peer);
};

/* An answer owed to a prober that is none of our peers. */
struct rebuff {
	struct rail *rail; /* NULL when there is none */
	destination to;
	int64_t expires;
	struct backoff backoff;
	struct probe message;
};

struct station {
	int64_t now; /* as of this call; never goes back */
	int64_t upkeep_at;
	int64_t sweep_at;
	int64_t upkept_at;
	int64_t lag; /* the longest recent time from one upkeep to the next */
	uint32_t polls;
	uint32_t transmits;
	bool renewals_due;
	bool rebuffs_due;
	bool lively; /* more than routine probing has happened; for the timer to clear */
	uint8_t rail_count;

	struct list sending; /* peers with packets to post */
	struct list owing;   /* peers that are owed an acknowledgement */
	struct list awake;   /* peers that are being probed */
	struct list alert;   /* those of them that each upkeep looks at: all but the relaxed */
	struct list errands; /* paths with a probe or a reply to post */
	int64_t errands_at;
	struct peer *last_heard; /* spares most lookups */
	struct pool packets;
	const struct station_handlers *handlers;
	struct rail rails[DEVICE_RAILS_MAX];

	struct list peers; /* kept to the station's end, so that their streams never restart */
	void *peers_by_id;
	unsigned watched_paths; /* as last counted; these two bound the rate of probing */
	unsigned hurried_paths;
	uint64_t comm;
	const struct device *device;
	struct introduction self;
	struct rebuff rebuffs[DEVICE_RAILS_MAX];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): takes a name */
#define for_each_rail(item, station) \
	for (struct rail *item = (station)->rails; \
	     item < (station)->rails + (station)->rail_count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Warns of what fails, and succeeds if any rail opens. */
bool station_open(struct station *station, const struct device *device, uint64_t comm,
		  int traffic_class, const struct station_handlers *handlers);
/* Runs no handler. */
void station_close(struct station *station);

/* Reads the rails that are likely to have work, or all of them. Returns how much there was. */
unsigned station_poll(struct station *station, bool all);
void station_settle(struct station *station);
void station_transmit(struct station *station);

static inline int64_t station_clock(struct station *station)
{
	int64_t now = clock_coarse();

	return station->now = MAX(station->now, now);
}

static inline int64_t station_clock_precise(struct station *station)
{
	return station->now = clock_precise();
}

/*
 * How long to wait for what takes a healthy host at most `usual`. A dial or a probe takes several
 * polls at both ends, so it is longer on a host that is short of CPU. To give up there would only
 * add the work of dialling again, for every peer at once, and the job would never catch up.
 */
int64_t station_patience(const struct station *station, int64_t usual);

/* Marks an endpoint for the next station_settle(). */
void rail_renew(struct rail *rail, enum endpoint role);
/* The same, if it has been sending for longer than the station's patience with `age`. */
void rail_refresh(struct rail *rail, enum endpoint role, int64_t age);
bool rail_send(struct rail *rail, enum endpoint role, destination to, struct header *message,
	       size_t size);

/* For records and stripes. A probe can wait for its rail's turn. */
static inline void rail_keep_hot(struct rail *rail)
{
	rail->hot_until =
		rail->station->now + 12 * NS_PER_MS; /* past the coarse clock's next tick */
}
