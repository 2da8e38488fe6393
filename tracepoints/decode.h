/* Turns libbabeltrace2's events into records. Fields are found by name, once for each class. */
#pragma once

#include <babeltrace2/babeltrace.h>
#include <stdbool.h>

#include "tracepoints/record.h"

/* Good for one trace. */
struct decoder;

struct decoder *decoder_new(void);
void decoder_free(struct decoder *decoder);

/* Fills in all but the time. Returns false for an event that is not ours. */
bool decode(struct decoder *decoder, const bt_event *event, struct trace_record *record);

/* Whether such a stream can hold any event of ours but request_stage. */
bool carries_control_events(const bt_stream_class *stream_class);
