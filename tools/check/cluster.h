/* All that a check learns. The coordinator fills it in; the findings and the report read it. */
#pragma once

#include <jansson.h>

#include "tools/check/protocol.h"
#include "tools/run/child.h"
#include "tools/run/gather.h"

/* clang-format off */
#define PRESENCES(X) \
	X(NODE_PRESENT, "present") \
	X(NODE_MISSING, "missing")     /* it never arrived */ \
	X(NODE_LOST,    "lost")        /* it went away, or stopped answering */ \
	X(NODE_BROKEN,  "init_failed") /* its plugin did not start */

VOCABULARY(presence, PRESENCES, PRESENCE_COUNT)
/* clang-format on */

/* One rail of one node, toward one neighbour. */
struct route {
	enum probe_result result; /* PROBE_NONE if it was not probed */
	int peer_rail;		  /* an index into the neighbour's rails, or -1 */
	uint32_t rtt_ns;
	double bytes_per_second; /* NAN unless it was measured; 0 if that failed */
};

struct member {
	int rank;
	int channel;
	char host[HOST_NAME_BYTES];
	enum presence presence;
	struct profile profile;
	char trouble[ERROR_BYTES];	    /* the first error that it reported later on */
	double usual_rates[NODE_RAILS_MAX]; /* the median of all rails with that link speed */
	struct route *routes;		    /* by hop, and then by rail */
};

/*
 * The members that take part stand in a ring, and each has the same neighbours: those that are
 * hops[0], hops[1], ... places further on. If a is b's neighbour, then b is a's.
 */
struct cluster {
	struct member *members; /* by rank */
	int size;
	struct member **ring;
	int ring_size;
	int hops[NEIGHBOURS_MAX];
	int hop_count;
	double slow_fraction; /* of the usual rate, below which a route is slow */
};

struct plan {
	int neighbours;
	int64_t probe_time;
	int64_t measure_time; /* 0 for no measurements */
	int64_t timeout;      /* for an answer, beyond the time that the work takes */
};

/* Takes over the arrivals' channels. Exits if memory runs out. */
void cluster_init(struct cluster *cluster, const struct arrival *arrivals, int size);
void cluster_form_ring(struct cluster *cluster, int neighbours);
void cluster_free(struct cluster *cluster);

/* The coordinator: collects profiles, has every route probed and measured, and dismisses. */
void cluster_examine(struct cluster *cluster, const struct plan *plan);
void cluster_dismiss(struct cluster *cluster, int status);

/* Each is an object with `kind`, `problem`, `nodes` (ranks), `rail` and `message`. */
json_t *cluster_findings(const struct cluster *cluster);
/* The value for RAILSCOPE_RAILS, as a JSON string, or JSON null if no rail works everywhere. */
json_t *cluster_common_rails(const struct cluster *cluster);
/* Prints the report, and returns the exit status that it calls for. */
int cluster_report(const struct cluster *cluster, bool as_json);

static inline int place_after(const struct cluster *cluster, int place, int hop)
{
	return (place + cluster->hops[hop]) % cluster->ring_size;
}

static inline struct member *neighbour(const struct cluster *cluster, int place, int hop)
{
	return cluster->ring[place_after(cluster, place, hop)];
}

static inline struct route *route_at(const struct member *member, int hop, unsigned rail)
{
	return &member->routes[(unsigned)hop * member->profile.rail_count + rail];
}

static inline bool route_fails(const struct route *route)
{
	return route->result != PROBE_NONE &&
	       (route->result != PROBE_OK || route->bytes_per_second == 0);
}

static inline bool route_works(const struct route *route)
{
	return route->result == PROBE_OK && !route_fails(route);
}

/* The index of the member's rail with that name, or -1. */
int rail_named(const struct member *member, const char *name);

/* An object whose keys are the names of all rails, in the order in which they first appear. */
json_t *cluster_rail_names(const struct cluster *cluster);

static inline const char *route_failure_name(enum probe_result result)
{
	return result == PROBE_OK ? "transfer_failed" : probe_result_name(result);
}

/* One rail of one node, over all its neighbours. */
struct rail_summary {
	int working;
	int failing;
	enum probe_result failure; /* the most telling; PROBE_OK if only transfers failed */
	double bytes_per_second;   /* the median; NAN if nothing was measured */
};

struct rail_summary summarise_rail(const struct cluster *cluster, const struct member *member,
				   unsigned rail);

bool is_idle_bridge(const struct cluster *cluster, const struct member *member, unsigned rail);
int real_rails(const struct cluster *cluster, const struct member *member); /* all but those */
int live_rails(const struct cluster *cluster, const struct member *member); /* that reach a node */

/* Sets every member's usual_rates from what has been measured so far. */
void cluster_find_usual_rates(struct cluster *cluster);
bool route_is_slow(const struct cluster *cluster, int place, int hop, unsigned rail);
