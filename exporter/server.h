/* HTTP, on the caller's thread, with limits that no client can stretch. */
#pragma once

#include "exporter/site.h"

struct server_options {
	const char *address;
	const char *certificate_file; /* with key_file, for TLS */
	const char *key_file;
	int64_t timeout; /* for a whole request to arrive, and again for its answer to leave */
};

/* Serves until SIGINT or SIGTERM. Returns false, after saying why, if it could not start. */
bool server_run(const struct server_options *options, struct site *site);
