/* What the NICs counted during the check, at both ends of a finding. */
#pragma once

#include <jansson.h>

#include "tools/check/findings.h"

/* As {suggests, summary, ends}; NULL if the finding is about no NIC that could be read. */
json_t *finding_counters_json(const struct finding *finding);
