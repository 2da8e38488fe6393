/* Finds the traces under the paths that a user gave, reads them, and explains what goes wrong. */
#pragma once

#include <glib.h>

#include "common/options.h"
#include "tracepoints/reader.h"

/* The row of the option that sets `always_show_progress`. */
#define PROGRESS_OPTION(flag) \
	{ \
		"progress", NULL, option_flag, (flag), \
			.help = "show progress even if stderr is no terminal" \
	}

struct input {
	void (*record)(void *context, const struct trace_record *record);
	/* After each trace that had records. May be NULL. */
	void (*trace_ended)(void *context, const struct trace_summary *summary);
	/* For each directory with state files, or such a file. NULL if they are of no use. */
	void (*state_files)(void *context, const char *path);
	/* For any other file; returns whether it was of use. May be NULL. */
	bool (*other_file)(void *context, const char *path, GPtrArray *gaps);
	void *context;
	bool always_show_progress; /* otherwise only on a terminal, and after a second */

	/* The results. */
	unsigned damaged; /* traces that could not be read to their end */
	uint64_t events;
	GPtrArray *gaps; /* sentences on what is missing from the evidence, safe to print */
};

/*
 * Returns false, having said why on stderr, if a path is unreadable or holds nothing of the right
 * kind. One bad trace among others only adds to `gaps`. Call input_release() in either case.
 */
bool input_read(struct input *input, char *const *paths, int count);

/* As options_read_with_operands(), for a command that needs at least one trace. */
bool input_read_options(int argc, char **argv, const char *about, const struct option_row *rows,
			int *status);

/*
 * As input_read(), and says the gaps on stderr. Returns an exit status: EXIT_CANNOT_RUN also if
 * there was no record at all, and EXIT_PROBLEM for a damaged trace.
 */
int input_read_traces(struct input *input, char *const *paths, int count);

void input_release(struct input *input);
