/* One cause of a hang, with those who are to blame and those who wait. */
#pragma once

#include "tools/why/leads.h"

/* The collective in which ranks wait. */
struct awaited {
	uint64_t comm;
	const char *comm_name;
	uint8_t operation;
	bool numbered;
	uint64_t sequence;
	uint64_t bytes; /* 0 if it is not known */
	int64_t age;
};

struct finding {
	enum cause cause;
	enum confidence confidence;
	const struct process *witness; /* any one of its job */
	GPtrArray *culprits;	       /* processes; none if nobody can be named */
	GPtrArray *others;	       /* for a fault between processes, those at its other side */
	bool either_side;	       /* nothing says that the culprits' side is the faulty one */
	GPtrArray *leads;  /* those that show the cause, the most telling first; may be none */
	GPtrArray *behind; /* processes that wait for the culprits, however indirectly */
	GPtrArray *chain;  /* leads: from the farthest of those to a culprit */

	char *summary;	  /* in place of the cause's own headline, unless it is NULL */
	GPtrArray *facts; /* sentences beside those that the leads give */
	struct awaited *collective;
};

GPtrArray *findings_new(void);
struct finding *findings_add(GPtrArray *findings, enum cause cause, enum confidence confidence,
			     const struct process *witness);
/* The one that blames this process by itself, and not as one end of a broken pair; or NULL. */
struct finding *finding_against(const GPtrArray *findings, const struct process *process);

/* These two leave the array sorted, with no process twice. */
void sort_processes(GPtrArray *processes);
void add_processes(GPtrArray *to, const GPtrArray *more);

void add_once(GPtrArray *processes, struct process *process);

static inline const struct lead *main_lead(const struct finding *finding)
{
	return finding->leads->len ? finding->leads->pdata[0] : NULL;
}
