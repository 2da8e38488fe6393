/*
 * The sweep's tables. A ratio is taken between turns of the same round. A run's figure is the
 * median of its turns, and what is shown is the median and the range of the runs.
 */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "tools/bench/sweep.h"
#include "tools/report.h"

struct spread {
	double median;
	double least;
	double most;
};

/* One subject at one size. */
struct row {
	uint64_t size;
	uint64_t wrong;
	struct spread latency_ns;
	struct spread latency_p99_ns;
	struct spread rate;
	/* The first subject's figure over, or less, this one's. */
	struct spread latency_ratio;
	struct spread latency_excess_ns;
	struct spread rate_ratio;
};

struct cell {
	const struct sweep *sweep;
	const struct outcome *outcomes;
	unsigned subject;
	unsigned size;
};

enum relation { OWN, FIRST_OVER_OWN, FIRST_LESS_OWN };

static const struct figures *figures_of(const struct cell *cell, int run, unsigned subject)
{
	return &cell->outcomes[outcome_index(cell->sweep, run, subject)].by_size[cell->size];
}

static double median_of_run(const struct cell *cell, int run, enum reading reading,
			    enum relation relation)
{
	const struct figures *own = figures_of(cell, run, cell->subject);
	const double *first = figures_of(cell, run, 0)->by_turn[reading];
	double values[TURNS_MAX];

	for (unsigned turn = 0; turn < own->turns; turn++) {
		values[turn] = own->by_turn[reading][turn];
		if (relation == FIRST_OVER_OWN)
			values[turn] = first[turn] / values[turn];
		else if (relation == FIRST_LESS_OWN)
			values[turn] = first[turn] - values[turn];
	}
	return quantile(values, own->turns, 0.5);
}

static struct spread spread_of(const struct cell *cell, enum reading reading,
			       enum relation relation)
{
	double values[RUNS_MAX] = {0};
	int runs = cell->sweep->runs;

	for (int run = 0; run < runs; run++)
		values[run] = median_of_run(cell, run, reading, relation);

	double median = quantile(values, (size_t)runs, 0.5);

	return (struct spread){median, values[0], values[runs - 1]};
}

static struct row row_of(const struct sweep *sweep, const struct outcome *outcomes,
			 unsigned subject, unsigned size)
{
	const struct cell cell = {sweep, outcomes, subject, size};
	uint64_t wrong = 0;

	for (int run = 0; run < sweep->runs; run++)
		wrong += figures_of(&cell, run, subject)->wrong;
	return (struct row){
		.size = sweep->sizes[size],
		.wrong = wrong,
		.latency_ns = spread_of(&cell, READING_LATENCY_NS, OWN),
		.latency_p99_ns = spread_of(&cell, READING_LATENCY_P99_NS, OWN),
		.rate = spread_of(&cell, READING_MESSAGES_PER_SECOND, OWN),
		.latency_ratio = spread_of(&cell, READING_LATENCY_NS, FIRST_OVER_OWN),
		.latency_excess_ns = spread_of(&cell, READING_LATENCY_NS, FIRST_LESS_OWN),
		.rate_ratio = spread_of(&cell, READING_MESSAGES_PER_SECOND, FIRST_OVER_OWN),
	};
}

static struct text number(double value, int decimals)
{
	return isnan(value) ? text_format("-") : text_format("%.*f", decimals, value);
}

static struct text range(struct spread spread)
{
	return isnan(spread.median) ? text_format("-")
				    : text_format("%.2f-%.2f", spread.least, spread.most);
}

static void print_figures(const struct sweep *sweep, const struct outcome *outcomes,
			  unsigned subject)
{
	const char *layout = "%1s %10s %10s %10s %12s %10s %7s\n";

	printf("#\n# %s: %s\n", sweep->subjects[subject].label,
	       TEXT_FIELD(outcomes[subject].description.s).s);
	printf(layout, "#", "size", "latency", "p99", "rate", "bandwidth", "#wrong");
	printf(layout, "#", "(B)", "(us)", "(us)", "(msg/s)", "(GB/s)", "");
	for (unsigned size = 0; size < sweep->size_count; size++) {
		struct row row = row_of(sweep, outcomes, subject, size);

		printf(layout, "", number((double)row.size, 0).s,
		       number(row.latency_ns.median / 1e3, 2).s,
		       number(row.latency_p99_ns.median / 1e3, 2).s, number(row.rate.median, 0).s,
		       number(row.rate.median * (double)row.size / 1e9, 3).s,
		       number((double)row.wrong, 0).s);
	}
}

static void print_ratios(const struct sweep *sweep, const struct outcome *outcomes,
			 unsigned subject)
{
	const char *layout = "%1s %10s %10s %12s %12s %10s %12s\n";

	printf("#\n# %s against %s\n", sweep->subjects[0].label, sweep->subjects[subject].label);
	printf(layout, "#", "size", "latency", "", "", "bandwidth", "");
	printf(layout, "#", "(B)", "(ratio)", "(range)", "(ns more)", "(ratio)", "(range)");
	for (unsigned size = 0; size < sweep->size_count; size++) {
		struct row row = row_of(sweep, outcomes, subject, size);

		printf(layout, "", number((double)row.size, 0).s,
		       number(row.latency_ratio.median, 3).s, range(row.latency_ratio).s,
		       number(row.latency_excess_ns.median, 0).s,
		       number(row.rate_ratio.median, 3).s, range(row.rate_ratio).s);
	}
}

static void print_tables(const struct sweep *sweep, const struct outcome *outcomes)
{
	printf("# %s memory%s; receives are posted %d steps ahead\n",
	       sweep->on_gpu ? "GPU" : "host", sweep->eager ? "" : ", no eager path",
	       sweep->window);
	printf("# latency: one way, half of the median round trip\n");
	printf("# rate and bandwidth: up to %d connections, with receives in groups of up to %d\n",
	       sweep->connections, sweep->group);
	if (sweep->runs == 1)
		printf("# one run");
	else
		printf("# medians of %d runs", sweep->runs);
	if (sweep->cpus[0] >= 0)
		printf(", on CPUs %d and %d\n", sweep->cpus[0], sweep->cpus[1]);
	else
		printf(", not pinned\n");
	for (unsigned subject = 0; subject < sweep->subject_count; subject++)
		print_figures(sweep, outcomes, subject);
	for (unsigned subject = 1; subject < sweep->subject_count; subject++)
		print_ratios(sweep, outcomes, subject);
}

static json_t *spread_json(struct spread spread, double scale)
{
	if (isnan(spread.median))
		return json_null();
	return json_pack("{so so so}", "median", report_number(spread.median * scale), "min",
			 report_number(spread.least * scale), "max",
			 report_number(spread.most * scale));
}

static json_t *row_json(const struct row *row, bool compared)
{
	json_t *json = json_pack("{sI}", "bytes", (json_int_t)row->size);

	json_object_set_new(json, "latency_us", spread_json(row->latency_ns, 1e-3));
	json_object_set_new(json, "latency_p99_us", spread_json(row->latency_p99_ns, 1e-3));
	json_object_set_new(json, "messages_per_second", spread_json(row->rate, 1));
	json_object_set_new(json, "bytes_per_second", spread_json(row->rate, (double)row->size));
	json_object_set_new(json, "wrong", json_integer((json_int_t)row->wrong));
	if (compared) {
		json_object_set_new(json, "latency_ratio", spread_json(row->latency_ratio, 1));
		json_object_set_new(json, "latency_excess_us",
				    spread_json(row->latency_excess_ns, 1e-3));
		json_object_set_new(json, "bandwidth_ratio", spread_json(row->rate_ratio, 1));
	}
	return json;
}

static json_t *sweep_json(const struct sweep *sweep, const struct outcome *outcomes)
{
	json_t *subjects = json_array();

	for (unsigned subject = 0; subject < sweep->subject_count; subject++) {
		json_t *rows = json_array();

		for (unsigned size = 0; size < sweep->size_count; size++) {
			struct row row = row_of(sweep, outcomes, subject, size);

			json_array_append_new(rows, row_json(&row, subject > 0));
		}
		json_array_append_new(
			subjects,
			json_pack("{so so so}", "name", report_text(sweep->subjects[subject].label),
				  "description", report_text(outcomes[subject].description.s),
				  "sizes", rows));
	}
	return json_pack("{si si si si sb sb sb so}", "runs", sweep->runs, "window", sweep->window,
			 "connections", sweep->connections, "group", sweep->group, "eager",
			 sweep->eager, "gpu", sweep->on_gpu, "pinned", sweep->cpus[0] >= 0,
			 "subjects", subjects);
}

uint64_t sweep_report(const struct sweep *sweep, const struct outcome *outcomes, bool as_json)
{
	uint64_t wrong = 0;

	if (as_json)
		report_json(sweep_json(sweep, outcomes));
	else
		print_tables(sweep, outcomes);
	for (unsigned subject = 0; subject < sweep->subject_count; subject++)
		for (unsigned size = 0; size < sweep->size_count; size++)
			wrong += row_of(sweep, outcomes, subject, size).wrong;
	return wrong;
}
