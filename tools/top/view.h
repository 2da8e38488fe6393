/* The status document of common/status.h as plain ASCII text. */
#ifndef RAILSCOPE_TOOLS_TOP_VIEW_H
#define RAILSCOPE_TOOLS_TOP_VIEW_H

#include <jansson.h>
#include <stdio.h>

void top_view(FILE *out, const json_t *status);

#endif
