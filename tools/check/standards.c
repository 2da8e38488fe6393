#include "tools/check/standards.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "plugin/util/numbers.h"
#include "plugin/util/parse.h"
#include "tools/check/cluster.h"

const char *option_rails(const struct option_row *row, const char *text)
{
	struct standards *standards = row->value;

	hostlist_free(&standards->rail_names);
	standards->rail_count = 0;
	if (isalpha((unsigned char)*text)
		    ? hostlist_parse_names(&standards->rail_names, text) &&
			      standards->rail_names.count <= NODE_RAILS_MAX
		    : integer_parse(text, 1, NODE_RAILS_MAX, &standards->rail_count))
		return NULL;
	return "a number from 1 to 64, or names such as mlx5_[0-3],mlx5_6";
}

/* Link speeds are in bits, so only a capital B means bytes. */
static double bytes_in(const char *unit)
{
	static const char *const bits[] = {"", "b", "bit", "bits", "b/s", "bit/s", "bits/s", "bps"};

	if (!strcmp(unit, "B") || !strcmp(unit, "B/s") || !strcmp(unit, "Bps"))
		return 1;
	for (size_t i = 0; i < COUNT_OF(bits); i++)
		if (!strcasecmp(unit, bits[i]))
			return 1.0 / 8;
	return 0;
}

const char *option_rate(const struct option_row *row, const char *text)
{
	static const char prefixes[] = "KMGT";
	char *unit;
	double rate = strtod(text, &unit);

	unit += strspn(unit, " ");

	const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;

	rate *= prefix ? pow(1000, (double)(prefix - prefixes + 1)) * bytes_in(unit + 1) : 0;
	if (!isfinite(rate) || rate <= 0)
		return "a rate with its unit, such as 350Gbit/s, 800M (bits) or 40GB/s (bytes)";
	*(double *)row->value = rate;
	return NULL;
}
