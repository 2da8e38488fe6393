/* What keeps the evidence from showing that a job is healthy. */
#pragma once

#include "tools/why/evidence.h"

/* A sentence for each thing that is missing; none if nothing is. */
GPtrArray *list_doubts(const struct evidence *evidence);
