/* A host is a device, a rank of each communicator, and the thread of NCCL's that calls them. */
#ifndef RAILSCOPE_SIM_HOST_H
#define RAILSCOPE_SIM_HOST_H

#include "tests/sim/caller/program.h"
#include "tests/sim/scenario.h"

/* The least and the most that a byte counter may say. */
struct bounds {
	uint64_t least;
	uint64_t most;
};

struct comm_counters;

/* One communicator on one host. */
struct rank {
	struct host *host;
	unsigned comm; /* its id too */
	void *context;
	const struct comm_counters *counters;
	int64_t idle_since; /* when the last of its connections closed */
	int64_t stays_for;  /* after that */
	bool must_finalize; /* even with work undone */
	bool finalized;
	struct bounds sent, received;
};

struct host {
	int ptr_support; /* that its device takes */
	int index;	 /* its device too */
	struct rank ranks[COMMS_MAX];
	struct alarm turn;
	int64_t rest;	      /* between polls that find nothing */
	int64_t quiet_until;  /* its caller makes no call */
	int64_t paused_until; /* nor does its timer tick */
	bool lacks_memory;    /* an allocation may have failed */
	bool starved;	      /* many do, in its caller's calls */
	bool killed;
	bool doomed;	/* killed, starved, or cut off for good */
	bool finalized; /* all its ranks are */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): takes a name */
#define for_each_rank(item, host) \
	for (typeof(&(host)->ranks[0]) item = (host)->ranks; \
	     item < (host)->ranks + scenario.comms; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

extern struct host hosts[HOSTS_MAX];

/* The worker that serves this context on that device, or NULL. */
struct worker *worker_of(void *context, unsigned device);

/* Likewise. NULL too before its init and after its finalize. */
struct worker *rank_worker(const struct rank *rank);

void hosts_draw(void);
/* Calls init for each, asks about its device, and has it take its turns from then on. */
void hosts_init(void);
bool hosts_finalized(void);
/* Keeps the next tick of the timer, which all hosts share, from those that are paused. */
void hosts_hide_paused(void);

#endif
