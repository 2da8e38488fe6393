/* Fills the evidence from traces and state directories. */
#pragma once

#include "tools/why/evidence.h"

struct gather_options {
	const char *live_directory; /* its files are known to be no copies; may be NULL */
	const char *job_id;	    /* NULL for those that are running, or all if none is */
	bool ended_jobs_too;
	bool always_show_progress;
};

/* Returns false, having said why on stderr, if there is nothing to go by. */
bool gather(struct evidence *evidence, char *const *paths, int count,
	    const struct gather_options *options);
