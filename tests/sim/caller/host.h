/* A host is one communicator on a device of its own, and the thread of NCCL's that calls it. */
#ifndef RAILSCOPE_SIM_HOST_H
#define RAILSCOPE_SIM_HOST_H

#include "nccl_abi.h"
#include "tests/sim/scenario.h"

extern const struct nccl_net_v11 ncclNetPlugin_v11;
#define PLUGIN ncclNetPlugin_v11

/* The least and the most that a byte counter may say. */
struct bounds {
	uint64_t least;
	uint64_t most;
};

struct host {
	int memory_kinds; /* that its device takes */
	int index;	  /* its device too */
	void *context;
	struct alarm turn;
	int64_t rest;	      /* between polls that find nothing */
	int64_t quiet_until;  /* its caller makes no call */
	int64_t paused_until; /* nor does its timer tick */
	int64_t idle_since;   /* when the last of its connections closed */
	int64_t stays_for;    /* after that */
	bool must_finalize;
	bool starved; /* of memory, in its caller's calls */
	bool killed;
	bool doomed;   /* killed, starved, cut off for good, or finalized with work undone */
	bool forsaken; /* one of its peers has quit with work undone */
	bool finalized;
	struct bounds sent, received;
};

extern struct host hosts[HOSTS_MAX];

void hosts_draw(void);
/* Sets the plugin's environment, and calls init for each. */
void hosts_init(void);
bool hosts_finalized(void);
/* Keeps the next tick of the timer, which all hosts share, from those that are paused. */
void hosts_hide_paused(void);

/* Whether the call was made to fail, and so may be repeated. Any other failure is a violation. */
#define FAILED_BY_FAULT(call) \
	({ \
		uint64_t before = report->tallies[TALLY_FAILED_CALLS]; \
		excuse_failure(call, before, #call); \
	})
bool excuse_failure(enum nccl_result result, uint64_t failed_calls_before, const char *call);

#endif
