/* Folds names into a Slurm host list. */
#include <ctype.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/options.h"
#include "order.h"
#include "tools/run/hostlist.h"

enum { NUMBER_DIGITS_MAX = 9 };

/* The length of what comes before the number at its end. */
static size_t stem_length(const char *name)
{
	size_t length = strlen(name);
	size_t stem = length;

	while (stem && isdigit((unsigned char)name[stem - 1]))
		stem--;
	return !stem || length - stem > NUMBER_DIGITS_MAX || host_is_address(name) ? length : stem;
}

static const char *number_in(const char *name)
{
	return name + stem_length(name);
}

static int compare_stems(const char *a, const char *b)
{
	size_t first = stem_length(a), second = stem_length(b);

	return memcmp(a, b, first < second ? first : second)
		       ?: ORDER(first, second) ?: ORDER(!!a[first], !!b[second]);
}

static int compare_hosts(const void *left, const void *right)
{
	const char *a = *(const char *const *)left, *b = *(const char *const *)right;

	return compare_stems(a, b) ?: ORDER(strlen(a), strlen(b)) ?: strcmp(a, b);
}

/* A range has the width of its first number, so 9 is followed by 10 and not by 010. */
static bool follows(const char *name, const char *before)
{
	const char *number = number_in(before);

	return !strcmp(number_in(name),
		       text_format("%0*ld", (int)strlen(number), strtol(number, NULL, 10) + 1).s);
}

static void print_family(FILE *out, const char **names, size_t count)
{
	if (count == 1) {
		fputs(*names, out);
		return;
	}
	fprintf(out, "%.*s", (int)stem_length(*names), *names);
	for (size_t first = 0, last; first < count; first = last + 1) {
		for (last = first; last + 1 < count && follows(names[last + 1], names[last]);
		     last++)
			continue;
		fprintf(out, "%c%s", first ? ',' : '[', number_in(names[first]));
		if (last > first)
			fprintf(out, "-%s", number_in(names[last]));
	}
	fputc(']', out);
}

static size_t sort_and_drop_repeats(const char **names, size_t count)
{
	size_t kept = 0;

	if (count)
		qsort(names, count, sizeof(*names), compare_hosts);
	for (size_t i = 0; i < count; i++)
		if (!kept || strcmp(names[kept - 1], names[i]) != 0)
			names[kept++] = names[i];
	return kept;
}

char *hostlist_format(const char **names, size_t count)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	count = sort_and_drop_repeats(names, count);
	for (size_t first = 0, end; out && first < count; first = end) {
		for (end = first + 1; end < count && !compare_stems(names[first], names[end]);
		     end++)
			continue;
		if (first)
			fputc(',', out);
		print_family(out, names + first, end - first);
	}
	if (!out || fclose(out))
		errx(EXIT_CANNOT_RUN, "out of memory");
	return text;
}
