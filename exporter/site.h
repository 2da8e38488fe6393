/* What the exporter serves at each path, and how much work it will do for it. */
#pragma once

#include <microhttpd.h>

#include "exporter/exposition.h"
#include "exporter/janitor.h"
#include "exporter/nic_metrics.h"
#include "exporter/witness.h"

enum { SITE_ROUTES = 7 };

struct reply {
	unsigned status;
	struct MHD_Response *response; /* NULL if memory ran out */
	size_t bytes;
};

/* Set `state_dir`, `grace`, `cpu_percent`, `janitor.keep` and `witness`, and zero the rest. */
struct site {
	const char *state_dir;
	int64_t grace;
	int cpu_percent;
	struct janitor janitor;
	struct witness witness;
	struct exporter_stats stats;
	struct model model;
	struct nic_inventory nics;
	int64_t cpu_debt; /* CPU time lately spent on reading and rendering */
	int64_t debt_reckoned;
	struct reply replies[SITE_ROUTES][2]; /* plain and gzip, each made on first use */
	struct reply evidence;		      /* the latest, which depends on its query */
	bool evidence_is_for_all;
};

/* The site owns the reply, which lasts until the next call; a queued one is reference-counted. */
struct reply site_get(struct site *site, const char *path, const char *job_id, bool gzip);
/*
 * Notices ended processes, keeps their evidence and removes their files, whether or not anybody
 * scrapes. Returns false if it has more to do at once.
 */
bool site_tend(struct site *site);
/* Keeps the evidence of live processes too, since the host may be going down. */
void site_release(struct site *site);

/* A short explanation in plain text, which the caller destroys. */
struct MHD_Response *plain_response(const char *text);
