#include "tools/bench/ledger.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "tools/bench/sweep.h"
#include "tools/report.h"

enum { FIGURES_MAX = 128, TITLE_WIDTH = 58 };

struct series {
	size_t count;
	double values[RUNS_MAX];
};

static struct figure {
	struct text heading, key, title;
	struct series full, tenth, ratio; /* the last two are empty unless it comes in pairs */
} figures[FIGURES_MAX];
static size_t figure_count;
static struct text present_prefix, present_heading;

void ledger_section(const char *prefix, const char *heading)
{
	present_prefix = text_format("%s%s", prefix, *prefix ? "_" : "");
	present_heading = text_format("%s", heading);
}

static struct figure *find_or_add(const char *key, const char *title)
{
	struct text whole_key = text_format("%s%s", present_prefix.s, key);
	struct figure *figure = figures;

	while (figure < figures + figure_count && strcmp(figure->key.s, whole_key.s) != 0)
		figure++;
	if (figure == figures + figure_count) {
		assert(figure_count < FIGURES_MAX);
		figures[figure_count++] = (struct figure){present_heading, whole_key,
							  .title = text_format("%s", title)};
	}
	return figure;
}

static void add(struct series *series, double value)
{
	series->values[series->count++] = value;
}

void ledger_note(const char *key, const char *title, double value)
{
	add(&find_or_add(key, title)->full, value);
}

void ledger_note_pair(const char *key, const char *title, double full, double tenth)
{
	struct figure *figure = find_or_add(key, title);

	add(&figure->full, full);
	add(&figure->tenth, tenth);
	if (tenth > 0)
		add(&figure->ratio, full / tenth);
}

static double at(struct series *series, double fraction)
{
	return quantile(series->values, series->count, fraction);
}

static json_t *spread(struct series *series)
{
	return json_pack("{so so so}", "median", report_number(at(series, 0.5)), "min",
			 report_number(at(series, 0)), "max", report_number(at(series, 1)));
}

static void print_json(void)
{
	json_t *report = json_object();

	for (struct figure *figure = figures; figure < figures + figure_count; figure++) {
		json_t *entry = spread(&figure->full);

		if (figure->tenth.count) {
			json_object_set_new(entry, "tenth", spread(&figure->tenth));
			json_object_set_new(entry, "ratio", spread(&figure->ratio));
		}
		json_object_set_new(report, figure->key.s, entry);
	}
	report_json(report);
}

static void print_cell(double value)
{
	if (isnan(value))
		printf(" %9s", "-");
	else
		printf(" %9.2f", value);
}

static void print_table(void)
{
	for (struct figure *figure = figures; figure < figures + figure_count; figure++) {
		if (figure == figures || strcmp(figure->heading.s, figure[-1].heading.s) != 0)
			printf("%s# %-*s %9s %9s %9s%s\n", figure == figures ? "" : "\n",
			       TITLE_WIDTH, figure->heading.s, "median", "min", "max",
			       figure->tenth.count ? "   a tenth     ratio" : "");
		printf("  %-*s", TITLE_WIDTH, figure->title.s);
		print_cell(at(&figure->full, 0.5));
		print_cell(at(&figure->full, 0));
		print_cell(at(&figure->full, 1));
		if (figure->tenth.count) {
			print_cell(at(&figure->tenth, 0.5));
			print_cell(at(&figure->ratio, 0.5));
		}
		putchar('\n');
	}
}

void ledger_report(bool json)
{
	if (json)
		print_json();
	else
		print_table();
}
