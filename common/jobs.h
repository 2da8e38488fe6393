/* A model's processes, by job and attempt. */
#pragma once

#include "common/model.h"

struct job {
	GPtrArray *processes; /* the live ones first, and then by rank */
	int64_t started;
	bool ended;
};

/* By id, and of one id the newest attempt first. It lasts as long as the model's processes. */
GPtrArray *jobs_of(const struct model *model);
