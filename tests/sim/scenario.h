/* The conditions of one run. Each is often absent, so that none hides what another would show. */
#ifndef RAILSCOPE_SIM_SCENARIO_H
#define RAILSCOPE_SIM_SCENARIO_H

#include "tests/sim/personality.h"
#include "tests/sim/world.h"

enum { HOSTS_MAX = 4, COMMS_MAX = 3, RAILS_MAX = 4 };

/* RAILSCOPE_CONNECT_TIMEOUT and RAILSCOPE_PEER_TIMEOUT. No outage that heals comes near it. */
#define PLUGIN_TIMEOUT (40 * NS_PER_S)

/* What becomes of traffic between rails with different numbers. */
enum topology {
	TOPOLOGY_FLAT,	   /* it arrives */
	TOPOLOGY_ISOLATED, /* it is lost */
	TOPOLOGY_UNROUTED, /* there is no route for it */
	TOPOLOGY_DETOURED, /* it leaves by the rail with the destination's number */
	TOPOLOGY_COUNT,
};

/* In all but the first, each host has two rails, and only a planned fault strikes. */
enum form {
	FORM_RANDOM,
	FORM_SHORT_LIFE, /* little of everything, to fail each of its calls in turn */
	FORM_CROWD,	 /* one host has a communicator for each peer of the other's */
	FORM_SLOWDOWN,	 /* a rail dies under one connection, heals, and then slows */
	FORM_INCAST,	 /* the other hosts swamp the rails of the first */
	FORM_THREADS,	 /* callers and the timer are real threads */
	FORM_FORGED,	 /* a fuzzer speaks for one host */
};

/* The powers of two that counters start just below. */
enum { BOUNDARY_COUNT = 3 };
extern const unsigned boundary_bits[BOUNDARY_COUNT];

/* An `unsigned` that ends in _odds is for one_in(). */
extern struct scenario {
	enum form form;
	unsigned hosts;
	unsigned comms;	  /* each with a rank on every host */
	unsigned workers; /* RAILSCOPE_WORKERS */
	enum topology topology;
	int64_t latency;
	int64_t coarse_tick;
	int64_t timer_lateness;
	int64_t timer_haste; /* its pause when it has asked for none */

	unsigned own_rails;    /* of each host, at most; the rest are its standbys */
	int64_t late_link_at;  /* until then, a NIC of some hosts has no link */
	int64_t proofs_end_at; /* of whether standbys reach the GPUs */

	/* The provider. */
	const struct personality *kind;
	uint32_t library; /* libfabric's version */
	bool tcp;
	bool reorders_sends; /* within one connection */
	bool reorders_writes;
	bool silent_cancel;  /* closing an endpoint drops its operations without a word */
	unsigned early_odds; /* that a post completes when it is buffered, before it arrives */
	unsigned again_odds;
	unsigned straggler_odds;
	int64_t completion_lag;
	int64_t first_retry;   /* of what the network lost; it doubles */
	int64_t give_up_after; /* then a stalled connection fails its posts */
	int64_t wedged_for;    /* and refuses new ones for this long */

	bool demands_receives; /* FI_RX_CQ_DATA, on efa-direct */

	/* The GPUs, and NCCL's settings. */
	bool hmem; /* libfabric was built for them */
	bool gpudirect;
	bool dmabuf;
	bool needs_flush;
	int traffic_class;
} scenario;

/* NULL to have each seed draw one. */
extern const struct personality *chosen_personality;

/* The switch that breaks revocation: writes on their way arrive although their endpoint is closed.
 */
extern bool revocation_leaks;

void scenario_draw(enum form form);

#endif
