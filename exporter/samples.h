/* Prometheus's text format. Labels are written out by the caller: name="value",other="value". */
#pragma once

#include <stdio.h>

#include "common/counters.h"

struct page {
	FILE *out;
	const struct metric *metric; /* the one being written */
};

/* For a label's value that has no line breaks, which leaves two characters to escape. */
struct text escaped(const char *value);

void begin_metric(struct page *page, const struct metric *metric);
/* `more` is empty, or further labels that start with a comma. */
void write_sample(struct page *page, const char *labels, const char *more, uint64_t value);
/* Every sample that the metric has in a struct of counters. */
void write_counters(struct page *page, const char *labels, const void *counters);
/* A whole metric that has no labels. */
void write_single(struct page *page, const struct metric *metric, uint64_t value);
