/* The status document of common/status.h as plain ASCII text. */
#pragma once

#include <jansson.h>
#include <stdio.h>

void top_view(FILE *out, const json_t *status);
