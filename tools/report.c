#include "tools/report.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/text.h"
#include "order.h"

void report_json(json_t *document)
{
	json_dumpf(document, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
	putchar('\n');
	json_decref(document);
}

json_t *report_number(double value)
{
	return isfinite(value) ? json_real(value) : json_null();
}

json_t *report_text(const char *text)
{
	return json_string(text_safe(text, SIZE_MAX).s);
}

static int compare_numbers(const void *left, const void *right)
{
	return ORDER(*(const double *)left, *(const double *)right);
}

double quantile(double *values, size_t count, double fraction)
{
	if (!count)
		return NAN;
	qsort(values, count, sizeof(*values), compare_numbers);

	double place = fraction * (double)(count - 1);
	double below = values[(size_t)floor(place)];

	return below + (values[(size_t)ceil(place)] - below) * (place - floor(place));
}
