#include "exporter/samples.h"

#include <inttypes.h>
#include <string.h>

#include "metrics.h"

struct text escaped(const char *value)
{
	struct text text;
	size_t length = 0;

	for (; *value && length < sizeof(text.s) - 2; value++) {
		if (*value == '"' || *value == '\\')
			text.s[length++] = '\\';
		text.s[length++] = *value;
	}
	text.s[length] = '\0';
	return text;
}

/* Exact, with no detour through floating point. */
static struct text number(uint64_t value, enum metric_unit unit)
{
	if (unit == UNIT_PLAIN)
		return text_format("%" PRIu64, value);

	struct text text =
		text_format("%" PRIu64 ".%09" PRIu64, value / NS_PER_S, value % NS_PER_S);
	size_t end = strlen(text.s);

	while (text.s[end - 1] == '0')
		end--;
	text.s[text.s[end - 1] == '.' ? end - 1 : end] = '\0';
	return text;
}

void begin_metric(struct page *page, const struct metric *metric)
{
	static const char *const types[] = {
		[METRIC_COUNTER] = "counter",
		[METRIC_GAUGE] = "gauge",
		[METRIC_PEAK] = "gauge",
		[METRIC_HISTOGRAM] = "histogram",
	};

	page->metric = metric;
	fprintf(page->out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
		types[metric->type]);
}

static void write_line(struct page *page, const char *suffix, const char *labels, const char *more,
		       struct text value)
{
	fprintf(page->out, "%s%s{%s%s} %s\n", page->metric->name, suffix, labels, more, value.s);
}

void write_sample(struct page *page, const char *labels, const char *more, uint64_t value)
{
	write_line(page, "", labels, more, number(value, page->metric->unit));
}

static void write_histogram(struct page *page, const char *labels, const struct histogram *values)
{
	const struct metric *metric = page->metric;
	uint64_t count = 0;

	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
		struct text bound = number(histogram_bound(metric->first_bound, i), metric->unit);
		bool last = i == HISTOGRAM_BUCKETS - 1;

		count += values->buckets[i];
		write_line(page, "_bucket", labels,
			   text_format(",le=\"%s\"", last ? "+Inf" : bound.s).s,
			   number(count, UNIT_PLAIN));
	}
	write_line(page, "_sum", labels, "", number(values->sum, metric->unit));
	write_line(page, "_count", labels, "", number(count, UNIT_PLAIN));
}

void write_counters(struct page *page, const char *labels, const void *counters)
{
	const struct metric *metric = page->metric;
	const uint64_t *values = metric_values(metric, counters);

	if (metric->type == METRIC_HISTOGRAM) {
		write_histogram(page, labels, (const void *)values);
		return;
	}
	for (unsigned i = 0; i < metric->values; i++) {
		struct text more = metric->labels ? metric->labels(i) : (struct text){""};

		if (!metric->labels || more.s[0])
			write_sample(page, labels, more.s, values[i]);
	}
}

void write_single(struct page *page, const struct metric *metric, uint64_t value)
{
	begin_metric(page, metric);
	fprintf(page->out, "%s %s\n", metric->name, number(value, metric->unit).s);
}
