/* Removes the files of ended processes, after leaving `railscope why` time to read them. */
#pragma once

#include "common/model.h"

/*
 * A state directory is memory, and a job that restarts in a loop would fill it within the hour. The
 * limit is for each user, so that such a job does not push out the evidence of another's hang.
 */
enum { USER_EXPIRED_FILES_MAX = 64, USER_EXPIRED_BYTES_MAX = 6 << 20 };

struct janitor {
	int64_t keep; /* for how long after its process has ended */
	uint64_t removed;
	bool warned;
};

/* Touches only what the model has read as the whole state file of an expired process. */
void janitor_sweep(struct janitor *janitor, const struct model *model);
