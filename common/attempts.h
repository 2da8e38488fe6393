/*
 * Sorts processes into attempts: the processes that were started together, to work together. A job
 * that restarts keeps its id, and unrelated jobs may share one, or have none.
 */
#pragma once

#include <glib.h>

#include "common/reader.h"

struct member {
	const char *job_id;
	const char *user;
	int32_t rank;
	int64_t started;
	int64_t ended;		/* INT64_MAX while it lives */
	const GArray *comm_ids; /* may be NULL */

	/*
	 * The caller may link members that it knows to be peers, once
	 * `attempt` is set to each index.
	 */
	size_t attempt;
};

/* Of all its communicators that have one, as uint64_t. */
GArray *comm_ids_of(const struct state_snapshot *snapshot);

void attempts_link(struct member *members, size_t a, size_t b);
/* Leaves in each `attempt` the index of one member that stands for it. */
void attempts_find(struct member *members, size_t count);
