/* Compares the ranks of each communicator, to find the collectives that cannot finish. */
#pragma once

#include "tools/why/finding.h"

enum blockage_kind {
	BLOCKED_BY_ABSENCE,   /* some ranks have not come to it */
	BLOCKED_BY_OPERATION, /* some are in another operation */
	BLOCKED_BY_SIZE,      /* some gave another size */
	BLOCKED_WITH_ALL_IN,  /* every rank in the evidence is in it */
};

struct blockage {
	enum blockage_kind kind;
	struct awaited awaited;
	GPtrArray *waiting;    /* processes, sorted */
	GPtrArray *odd;	       /* those that are absent, or differ */
	struct awaited theirs; /* what the first of those is in, or was in last */
	bool has_theirs;
	bool is_on_gpu;	 /* that one has entered it on the host, and its kernel has not started */
	unsigned unseen; /* ranks of the communicator that are not in the evidence */
};

/* Of one attempt's processes; the longest wait first. */
GPtrArray *blockages_find(const GPtrArray *processes);

/* Whether it was frozen or dead for most of a wait of that age, as the waiter's clock has it. */
bool was_out_of_action(const struct process *process, const struct process *waiter, int64_t age);
/* Since it last did anything in any communicator. */
int64_t idle_in_collectives(const struct process *process);
