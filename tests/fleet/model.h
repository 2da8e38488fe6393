/*
 * A training job on paper, for more ranks and trials than can be run. In each step every rank
 * computes, meets the others of its host over NVLink, and then all-reduces round a ring of the
 * ranks that have its place on the other hosts.
 */
#pragma once

#include <glib.h>

#include "common/reader.h"

enum fault { FAULT_NONE, FAULT_LATE_RANK, FAULT_SLOW_LINK, FAULT_CONGESTION, FAULT_ABSENT_RANK };

struct plan {
	unsigned hosts;
	unsigned ranks_per_host;
	unsigned comms;	  /* of each rank; all but two are mostly idle */
	bool has_kernels; /* or else only the network's waits are known */
	enum fault fault; /* it halves a speed for the last ten seconds, or hangs the job */
	unsigned culprit; /* a rank, or the one whose NIC it is */
};

struct job;

/* The step's length, its parts and their noise are drawn too. */
struct job *job_run(const struct plan *plan, GRand *random);
void job_describe_rank(const struct job *job, unsigned rank, struct state_snapshot *snapshot);
void job_free(struct job *job);
