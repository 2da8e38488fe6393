/* The document behind the status page and `railscope top`; docs/monitoring.md describes it. */
#pragma once

#include <jansson.h>

#include "common/model.h"

#define STATUS_JSON_FLAGS JSON_REAL_PRECISION(13)

/* Returns NULL if memory runs out. */
json_t *status_document(const struct model *model);
/* Its `problems` alone. */
json_t *status_problems(const struct model *model);
