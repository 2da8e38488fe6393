/* The status of many hosts, from their exporters' evidence. */
#pragma once

#include <jansson.h>

#include "tools/job/job.h"

/*
 * As a status document, with a row in `hosts` for each, the troubled ones first. `jobs` has the
 * details of a few hosts only, since those of thousands of ranks would fit neither screen nor
 * memory.
 */
json_t *fleet_document(const struct job_options *options, const GArray *hosts, int64_t grace);
