/* Findings that several nodes share are reported once. */
#pragma once

#include "tools/check/findings.h"

/*
 * An array of objects, as the JSON report has them. `loosely` also joins the findings that differ
 * only in their figures and peers, under the first one's message.
 */
json_t *findings_grouped(const struct findings *findings, bool loosely);
