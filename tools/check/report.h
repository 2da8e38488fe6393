/* Rank 0's report of a verdict. */
#pragma once

#include <stdio.h>

#include "tools/check/verdict.h"

/* Unless it is `full`, it fits a screen whatever the number of nodes. */
void report_as_text(FILE *out, const struct verdict *verdict, bool full); /* report_text.c */
void report_as_json(FILE *out, const struct verdict *verdict);		  /* report_json.c */
