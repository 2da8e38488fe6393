/* What the reports of several commands have in common. */
#pragma once

#include <jansson.h>

/* Prints the document on stdout, and releases it. */
void report_json(json_t *document);

/* null for what was not measured, which is NAN. */
json_t *report_number(double value);

/* Untrusted text, cleaned as by text_safe(). */
json_t *report_text(const char *text);

/* Sorts `values`, and returns the one at `fraction` of the way up: 0.5 for the median. */
double quantile(double *values, size_t count, double fraction);
