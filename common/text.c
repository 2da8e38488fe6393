#include "common/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "printable.h"

struct unit {
	const char *name;
	double size;
};

struct text text_safe(const char *untrusted, size_t size)
{
	struct text text;

	copy_printable(text.s, sizeof(text.s), untrusted, size);
	return text;
}

struct text text_format(const char *format, ...)
{
	struct text text;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text.s, sizeof(text.s), format, arguments);
	va_end(arguments);
	return text;
}

/* Three significant digits, in the largest of `units` that the value rounds up to. */
static struct text scaled(double value, const struct unit *units)
{
	const struct unit *unit = units;

	while (unit[1].name && value >= unit[1].size - unit->size / 2)
		unit++;
	value /= unit->size;

	int decimals = unit == units || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;

	return text_format("%.*f %s", decimals, value, unit->name);
}

struct text text_bytes(uint64_t bytes)
{
	static const struct unit units[] = {
		{"B", 1},	 {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30},
		{"TiB", 0x1p40}, {"PiB", 0x1p50}, {NULL, 0},
	};

	return scaled((double)bytes, units);
}

struct text text_bit_rate(double bytes_per_second)
{
	static const struct unit units[] = {
		{"bit/s", 1},	 {"kbit/s", 1e3},  {"Mbit/s", 1e6},
		{"Gbit/s", 1e9}, {"Tbit/s", 1e12}, {NULL, 0},
	};

	return scaled(bytes_per_second * 8, units);
}

struct text text_duration(int64_t ns)
{
	static const struct unit units[] = {
		{"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {NULL, 0},
	};
	int64_t seconds = ns / NS_PER_S;

	if (ns < 0)
		return text_format("-%s", scaled(-(double)ns, units).s);
	if (seconds < 60)
		return scaled((double)ns, units);
	if (seconds < 3600)
		return text_format("%" PRId64 "m%02" PRId64 "s", seconds / 60, seconds % 60);
	return text_format("%" PRId64 "h%02" PRId64 "m", seconds / 3600, seconds / 60 % 60);
}

struct text text_libfabric(uint32_t version)
{
	return text_format("%u.%u", version >> 16, version & 0xffff);
}

struct text text_id(uint64_t id)
{
	return text_format("0x%" PRIx64, id);
}

struct text text_process(uint64_t id)
{
	return text_format("%016" PRIx64, id);
}

bool parse_bytes(const char *text, uint64_t *bytes)
{
	static const struct unit units[] = {
		{"", 1},	 {"B", 1},	{"K", 0x1p10},	 {"KiB", 0x1p10}, {"M", 0x1p20},
		{"MiB", 0x1p20}, {"G", 0x1p30}, {"GiB", 0x1p30}, {NULL, 0},
	};
	const struct unit *unit = units;
	char *rest;
	double number = strtod(text, &rest);

	if (rest == text)
		return false;
	while (isspace((unsigned char)*rest))
		rest++;
	while (unit->name && strcasecmp(rest, unit->name) != 0)
		unit++;
	if (!unit->name || !(number >= 0 && number * unit->size < 0x1p62)) /* NaN fails, too */
		return false;
	*bytes = (uint64_t)(number * unit->size);
	return true;
}
