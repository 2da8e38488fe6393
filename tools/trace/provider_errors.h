/* The errors that providers reported, from traces and state files, with the repeats merged. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "events.h"

/* One kind of error on one rail of one process, with its latest text. */
struct rail_error {
	struct identity who;
	int64_t first_time;
	int64_t last_time;
	struct provider_report report;
};

/* A set of struct rail_error, for g_hash_table_destroy(). */
GHashTable *rail_errors_new(void);
void rail_errors_add(GHashTable *errors, const struct rail_error *error);
/* The earliest first, since later errors tend to follow from it. The caller frees the array. */
GPtrArray *rail_errors_in_order(GHashTable *errors);

/* These are safe to print. The sentence is for g_free(). */
char *rail_error_sentence(const struct rail_error *error);
json_t *rail_error_json(const struct rail_error *error);
json_t *provider_report_json(const struct provider_report *report);
