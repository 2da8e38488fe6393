/* Keeps the evidence of this host's processes, and gives it to `railscope why`. */
#pragma once

#include "common/model.h"
#include "exporter/store.h"
#include "exporter/vigil.h"

/* Set up `store`; the rest starts out zeroed. */
struct witness {
	struct store store;
	struct vigil vigil;
	GHashTable *stopped; /* the set of processes that were so when last seen alive */
};

void witness_open(struct witness *witness);
/*
 * Stores the model's processes whose evidence has changed, or with `all` every one. Returns false
 * if some have to wait for the next call.
 */
bool witness_keep(struct witness *witness, const struct model *model, bool all);
/*
 * What the state files and the store have of this job, or of any if it is NULL; the newest first.
 * With `tells_of_cuts`, ended processes that are left out count as skipped.
 */
GByteArray *witness_answer(struct witness *witness, const struct model *model, const char *job_id,
			   bool tells_of_cuts);
void witness_close(struct witness *witness);
