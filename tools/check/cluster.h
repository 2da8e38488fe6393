/* All that a check learns. The coordinator fills it in; the findings and the report read it. */
#pragma once

#include <jansson.h>

#include "tools/check/protocol.h"
#include "tools/run/gather.h"

/* clang-format off */
#define PRESENCES(X) \
	X(NODE_PRESENT, "present") \
	X(NODE_MISSING, "missing")     /* it never arrived */ \
	X(NODE_LOST,    "lost")        /* it went away, or stopped answering */ \
	X(NODE_BROKEN,  "init_failed") /* its plugin did not start */

VOCABULARY(presence, PRESENCES, PRESENCE_COUNT)
/* clang-format on */

/* One rail or standby of one node, toward one neighbour. */
struct route {
	enum probe_result result; /* PROBE_NONE if it was not probed */
	bool in_use;		  /* the plugin would use it, perhaps by a detour */
	int peer_rail;		  /* an index into the neighbour's rails, or -1 */
	uint32_t rtt_ns;
	double bytes_per_second; /* NAN unless it was measured; 0 if that failed */
	int measurements;
};

/* One rail or standby of one node, over all its neighbours. */
struct rail_summary {
	int working;
	int failing;
	enum probe_result failure; /* the most telling; PROBE_OK if only transfers failed */
	double bytes_per_second;   /* the median; NAN if nothing was measured */
	double best_bytes_per_second;
};

/* What follows from all the routes together. cluster_assess() works it out. */
struct rail_facts {
	struct rail_summary summary;
	int subnet_size;      /* the rails in its subnet, on all nodes; 0 if it has none */
	const char *dead_end; /* why it is no fault that it reaches nobody, or NULL */
	bool is_management;   /* every node measures the rail of this name to be far slower */
	double usual_rate;    /* of the rails that are like it */
};

struct member {
	int rank;
	int place; /* in the ring */
	int channel;
	char host[HOST_NAME_BYTES];
	enum presence presence;
	struct profile profile;
	char trouble[ERROR_BYTES];    /* the first error that it reported later on */
	struct route *routes;	      /* by hop, and then by rail */
	struct route *standby_routes; /* by hop, and then by standby */
	struct gpu_trials gpu_trials;
	struct rail_record records[NODE_RAILS_MAX];
	struct rail_facts facts[NODE_RAILS_MAX];
};

enum { SLOW_PERCENT_DEFAULT = 70 };

/* What the operator expects. */
struct standards {
	double slow_fraction; /* of the usual rate, below which a route is slow */
	double least_rate;    /* in bytes a second; 0 for any */
	int rail_count;	      /* 0 for any */
	struct hostlist rail_names;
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
	int hops[NEIGHBOURS_MAX]; /* the last leads back from the first, and so on inward */
	int hop_count;
	struct standards standards;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): these take names */
#define for_each_member(item, cluster) \
	for (struct member *item = (cluster)->ring_size ? (cluster)->ring[0] : NULL; item; \
	     item = item->place + 1 < (cluster)->ring_size ? (cluster)->ring[item->place + 1] \
							   : NULL)
#define for_each_hop(hop, cluster) for (int hop = 0; hop < (cluster)->hop_count; hop++)
#define for_each_rail(rail, member) \
	for (int rail = 0; rail < (int)(member)->profile.rail_count; rail++)
#define for_each_standby(standby, member) \
	for (int standby = 0; standby < (int)(member)->profile.standby_count; standby++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Takes over the arrivals' channels. Exits if memory runs out. */
void cluster_init(struct cluster *cluster, const struct arrival *arrivals, int size);
void cluster_form_ring(struct cluster *cluster, int neighbours);
void cluster_free(struct cluster *cluster);

static inline bool all_pairs(const struct cluster *cluster)
{
	return cluster->hop_count == cluster->ring_size - 1;
}

static inline struct member *neighbour(const struct cluster *cluster, const struct member *member,
				       int hop)
{
	return cluster->ring[(member->place + cluster->hops[hop]) % cluster->ring_size];
}

static inline int hop_back(const struct cluster *cluster, int hop)
{
	return cluster->hop_count - 1 - hop;
}

static inline struct route *route_at(const struct member *member, int hop, int rail)
{
	return &member->routes[hop * (int)member->profile.rail_count + rail];
}

static inline struct route *standby_route_at(const struct member *member, int hop, int standby)
{
	return &member->standby_routes[hop * (int)member->profile.standby_count + standby];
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

static inline const char *route_failure_name(enum probe_result result)
{
	return result == PROBE_OK ? "transfer_failed" : probe_result_name(result);
}

static inline const char *rail_name(const struct member *member, int rail)
{
	return rail < 0 ? NULL : member->profile.rails[rail].name;
}

static inline bool link_is_down(const struct member *member, int rail)
{
	return member->profile.rails[rail].link_is_down || member->records[rail].link_is_down;
}

/* An object whose keys are the names of all rails, in the order in which they first appear. */
json_t *cluster_rail_names(const struct cluster *cluster);

struct rail_summary summarise_rail(const struct cluster *cluster, const struct member *member,
				   int rail);
struct rail_summary summarise_standby(const struct cluster *cluster, const struct member *member,
				      int standby);
