#include "plugin/util/parse.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/util/clock.h"
#include "plugin/util/numbers.h"

/* Short enough that adding it to the clock cannot overflow. */
#define DURATION_LONGEST 1e18

char *trim(char *text)
{
	size_t length = strlen(text);

	while (length && isspace((unsigned char)text[length - 1]))
		text[--length] = '\0';
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

char *unquote(char *text)
{
	text = trim(text);

	size_t length = strlen(text);

	if (length < 2 || !strchr("'\"", *text) || text[length - 1] != *text)
		return text;
	text[length - 1] = '\0';
	return trim(text + 1);
}

/* Returns what follows the number, or NULL if there is none. */
static const char *read_decimal(const char *text, double *value)
{
	size_t digits = 0;
	double weight = 1;

	*value = 0;
	for (; isdigit((unsigned char)*text); text++, digits++)
		*value = *value * 10 + (*text - '0');
	if (*text == '.') {
		for (text++; isdigit((unsigned char)*text); text++, digits++) {
			weight /= 10;
			*value += weight * (*text - '0');
		}
	}
	return digits ? text : NULL;
}

bool duration_parse(const char *text, int64_t *ns)
{
	static const struct {
		const char *name;
		int64_t ns;
	} units[] = {
		{"", NS_PER_S},		{"us", NS_PER_US},	{"ms", NS_PER_MS},
		{"s", NS_PER_S},	{"sec", NS_PER_S},	{"m", 60 * NS_PER_S},
		{"min", 60 * NS_PER_S}, {"h", 3600 * NS_PER_S}, {"d", 86400 * NS_PER_S},
	};
	double number;
	const char *unit = read_decimal(text, &number);

	if (!unit)
		return false;
	unit += strspn(unit, " \t");
	for (size_t i = 0; i < COUNT_OF(units); i++) {
		double value = number * (double)units[i].ns + 0.5;

		if (strcasecmp(unit, units[i].name) == 0 && value <= DURATION_LONGEST) {
			*ns = (int64_t)value;
			return true;
		}
	}
	return false;
}

bool integer_parse(const char *text, int least, int most, int *value)
{
	char *end;

	errno = 0;

	long number = strtol(text, &end, 10);

	if (errno || end == text || *end || number < least || number > most)
		return false;
	*value = (int)number;
	return true;
}

bool switch_parse(const char *text, bool *on)
{
	static const char *const words[] = {"off", "on", "0", "1", "no", "yes", "false", "true"};

	for (size_t i = 0; i < COUNT_OF(words); i++) {
		if (strcasecmp(text, words[i]) == 0) {
			*on = i % 2;
			return true;
		}
	}
	return false;
}

const char *directory_parse(char *text, const char *fallback)
{
	const char *path = unquote(text);
	bool on = true;

	if (strcasecmp(path, "none") == 0)
		return NULL;
	if (*path && !switch_parse(path, &on))
		return path;
	return on ? fallback : NULL;
}

size_t edit_distance(const char *a, const char *b)
{
	size_t row[64];
	size_t length = strnlen(b, COUNT_OF(row) - 1);

	for (size_t j = 0; j < COUNT_OF(row); j++)
		row[j] = j;
	for (; *a; a++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			bool differ =
				toupper((unsigned char)*a) != toupper((unsigned char)b[j - 1]);
			size_t best = MIN(diagonal + differ, MIN(row[j], row[j - 1]) + 1);

			diagonal = row[j];
			row[j] = best;
		}
	}
	return row[length];
}
