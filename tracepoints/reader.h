/* Reads the provider's events from a CTF trace, through libbabeltrace2, in constant memory. */
#pragma once

#include <stdbool.h>

#include "tracepoints/record.h"

struct trace_summary {
	int64_t begin; /* of the recording, which may be well before its first event */
	int64_t end;
	uint64_t events;
	uint64_t foreign_events;
	uint64_t lost_events;	  /* the tracer's buffers were full */
	uint64_t lost_packets;	  /* overwritten, each with an unknown number of events */
	bool lost_control_events; /* the losses may be of more than request_stage */
	char error[256];	  /* libbabeltrace2's words, which may quote the trace */
};

struct trace_visitor {
	/* Called in the order of time. The record lasts until this returns. */
	void (*record)(void *context, const struct trace_record *record);
	/* Called every few thousand events. May be NULL. */
	void (*progress)(void *context, const struct trace_summary *so_far);
	void *context;
};

enum trace_outcome {
	TRACE_READ,
	TRACE_DAMAGED,	  /* what came before the damage may have been visited */
	TRACE_NO_PLUGINS, /* libbabeltrace2 cannot read CTF at all here */
};

/* `directory` holds one trace: a file named `metadata`, and its streams. */
enum trace_outcome trace_read(const char *directory, const struct trace_visitor *visitor,
			      struct trace_summary *summary);
