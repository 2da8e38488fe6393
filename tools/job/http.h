/* Many HTTP requests at once. Each goes straight to its URL: by no proxy, and to no redirect. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct http_batch {
	char *const *urls;
	unsigned count;
	const char *ca_file; /* may be NULL */
	int64_t timeout;     /* for each */
	size_t body_bytes_most;
	/* The body of an answer with status 200, or else NULL and what went wrong. */
	void (*done)(void *context, unsigned index, const GByteArray *body, const char *error);
	void *context;
};

void http_get_all(const struct http_batch *batch);
