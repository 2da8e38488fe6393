/* Fills the evidence from traces, state files, saved evidence and exporters. */
#pragma once

#include <stdio.h>

#include "tools/job/job.h"
#include "tools/why/evidence.h"

struct gather_options {
	char *const *paths;
	int path_count;
	const char *live_directory; /* its files are known to be no copies; may be NULL */
	bool reads_live_directory;
	const char *store_directory; /* an exporter's, on this host; may be NULL */
	const GArray *hosts;
	const struct job_options *job;
	FILE *save; /* gets all but the traces; may be NULL */
	bool ended_jobs_too;
	bool always_show_progress;
};

/* Returns false, having said why on stderr, if there is nothing to go by. */
bool gather(struct evidence *evidence, const struct gather_options *options);
