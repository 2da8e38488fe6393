/*
 * The door between the plugin and its LTTng provider. The provider is a library of its own, which
 * the plugin loads from its own directory and never unloads; so the plugin needs no LTTng.
 */
#pragma once

#include "events.h"

#define TRACER_LIBRARY "librailscope-tracepoints.so"

/* A `const struct tracer`. Its name changes with the layout of anything it is passed. */
#define TRACER_SYMBOL railscope_tracer_v2

/* Who is speaking. */
struct trace_source {
	struct identity self;
	char job_id[JOB_ID_BYTES];
};

struct tracer {
	void (*event)(const struct trace_source *source, const struct event *event);
	void (*waiting)(const struct trace_source *source, const struct wait *wait);
	void (*request)(const struct trace_source *source, const struct request_event *event);
	void (*provider_error)(const struct trace_source *source,
			       const struct provider_report *report);

	/* Not zero while request_stage is being recorded: the data path's only cost otherwise. */
	const int *requests_wanted;
};
