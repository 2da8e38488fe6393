/*
 * Writes records as Trace Event JSON while they are read: a process for each of ours, and in it a
 * track for each connection's end and for each rail.
 */
#pragma once

#include <stdio.h>

#include "tracepoints/record.h"

struct perfetto;

/* Writes nothing before the first record. The caller checks the stream for errors. */
struct perfetto *perfetto_new(FILE *stream);
void perfetto_add(void *perfetto, const struct trace_record *record);

/* Completes the JSON, and frees the writer. */
void perfetto_finish(struct perfetto *perfetto);
