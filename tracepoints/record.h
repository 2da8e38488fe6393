/* An event of the provider, read back from a trace as the records that the plugin gave it. */
#pragma once

#include "tracer.h"

enum record_kind { RECORD_EVENT, RECORD_WAIT, RECORD_REQUEST, RECORD_PROVIDER_ERROR };

/*
 * Text is NUL-terminated and times lie between 0 and 2^62, so that two can be added or subtracted.
 * Text may still hold any other byte, and a word's number may be one that this build does not
 * know. What the trace lacks reads as zero.
 */
struct trace_record {
	enum record_kind kind;
	int64_t time;		    /* on the clock of the host that recorded it */
	struct trace_source source; /* a request has only the process and the rank */
	char request_rail[RAIL_NAME_BYTES];
	union {
		struct event event;
		struct request_event request;
		struct wait wait;
		struct provider_report provider_error;
	};
};
