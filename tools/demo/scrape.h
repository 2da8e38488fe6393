/* The demo's exporter: the real program, started and scraped as Prometheus would. */
#pragma once

#include <stdio.h>

#include "tools/run/child.h"
#include "tools/run/tcp.h"

struct scrape_target {
	const char *program;
	const char *listen; /* as --web.listen-address takes it */

	struct child child;
	int log; /* a file that receives its stderr */
	struct tcp_address address;
};

/* These explain a failure on stderr. The state directory is RAILSCOPE_STATE_DIR. */
bool scrape_target_start(struct scrape_target *target);
/* Returns the body of /metrics, to be read and closed, or NULL. */
FILE *scrape(const struct scrape_target *target);
void scrape_target_stop(struct scrape_target *target);
