/* The judgement on an examined cluster: its findings, and what is to be done about them. */
#pragma once

#include "tools/check/advice.h"
#include "tools/check/findings.h"

#define REASON_PREFIX "railscope: "

/* With --per-node: there is a problem, and excluding this node would not mend it. */
enum { EXIT_PROBLEM_ELSEWHERE = 3 };

struct exclusion {
	char name[HOST_NAME_BYTES]; /* as Slurm would call the node; empty if that is not known */
	char reason[REASON_BYTES];  /* empty if it may stay */
};

struct verdict {
	const struct cluster *cluster;
	struct findings findings; /* the worst first */
	enum severity severity;	  /* the worst */
	bool fails;
	struct exclusion *exclusions; /* by rank */
	char *excluded_hosts;	      /* a Slurm host list, which may be empty */
	struct advice advice;
};

/*
 * A finding of `fail_on` or worse fails the check. `hosts` may be empty; it
 * tells how to spell names.
 */
struct verdict verdict_reach(struct cluster *cluster, enum severity fail_on,
			     const struct hostlist *hosts);
void verdict_free(struct verdict *verdict);

struct outcome verdict_outcome(const struct verdict *verdict, int rank, bool per_node);
