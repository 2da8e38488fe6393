/* A host is one communicator on a device of its own, and the thread of NCCL's that calls it. */
#ifndef RAILSCOPE_SIM_HOST_H
#define RAILSCOPE_SIM_HOST_H

#include "tests/sim/caller/program.h"
#include "tests/sim/scenario.h"

/* The least and the most that a byte counter may say. */
struct bounds {
	uint64_t least;
	uint64_t most;
};

struct host {
	int ptr_support; /* that its device takes */
	int index;	 /* its device too */
	void *context;
	struct alarm turn;
	int64_t rest;	      /* between polls that find nothing */
	int64_t quiet_until;  /* its caller makes no call */
	int64_t paused_until; /* nor does its timer tick */
	int64_t idle_since;   /* when the last of its connections closed */
	int64_t stays_for;    /* after that */
	bool must_finalize;
	bool lacks_memory; /* an allocation may have failed */
	bool starved;	   /* many do, in its caller's calls */
	bool killed;
	bool doomed;   /* killed, starved, cut off for good, or finalized with work undone */
	bool forsaken; /* one of its peers has quit with work undone */
	bool finalized;
	struct bounds sent, received;
};

extern struct host hosts[HOSTS_MAX];

/* The worker that serves this context on that device, or NULL. */
struct worker *worker_of(void *context, unsigned device);

void hosts_draw(void);
/* Calls init for each, asks about its device, and has it take its turns from then on. */
void hosts_init(void);
bool hosts_finalized(void);
/* Keeps the next tick of the timer, which all hosts share, from those that are paused. */
void hosts_hide_paused(void);

#endif
