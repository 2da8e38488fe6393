#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "tools/bench/failover.h"
#include "tools/clock.h"
#include "tools/report.h"

/* A rail is back once it carries this much of its share, by speed, over a window this long. */
#define FULL_SHARE   0.9
#define SHARE_WINDOW (250 * NS_PER_MS)

struct phase_figures {
	const char *name;
	double seconds;
	double mbps;
	double capacity_mbps; /* the sum of the rails that work */
	double rail_mbps[TESTBED_RAILS_MAX];
	int64_t longest_gap;
};

struct findings {
	const struct scenario *scenario;
	const struct recording *recording;
	struct phase_figures phases[PHASE_COUNT];
	double recovery_seconds; /* NAN if the rail did not come back, or none was cut */
	uint64_t failovers_on_cut_rail;
	uint64_t failovers_elsewhere;
	uint64_t resent_bytes;
};

static double mbps(uint64_t bytes, const struct sample *from, const struct sample *to)
{
	return (double)bytes * 8 / 1e6 / to_seconds(to->time - from->time);
}

static double rail_mbps(unsigned rail, const struct sample *from, const struct sample *to)
{
	return mbps(to->rail_bytes[rail] - from->rail_bytes[rail], from, to);
}

static double capacity_mbps(const struct scenario *scenario, enum phase phase)
{
	bool changed = scenario->disturbance == DISTURB_SPEEDS && phase >= PHASE_DURING;
	const struct speeds *speeds = changed ? &scenario->new_speeds : &scenario->speeds;
	bool cut = scenario->disturbance == DISTURB_RAIL && phase == PHASE_DURING;
	int sum = 0;

	for (unsigned rail = 0; rail < speeds->count; rail++)
		sum += speeds->mbps[rail];
	return sum - (cut ? speeds->mbps[scenario->rail] : 0);
}

static const struct sample *first_sample(const struct recording *recording, enum phase phase)
{
	size_t index = 0;

	while (index < recording->sample_count && recording->samples[index].phase < phase)
		index++;
	return &recording->samples[index];
}

static struct phase_figures measure_phase(const struct scenario *scenario,
					  const struct recording *recording, enum phase phase)
{
	static const char *const names[][PHASE_COUNT] = {
		[DISTURB_RAIL] = {"warm-up", "before", "outage", "healed"},
		[DISTURB_SPEEDS] = {"warm-up", "before", "adapting", "after"},
		[DISTURB_NOTHING] = {"warm-up", "steady"},
	};
	const struct sample *from = first_sample(recording, phase);
	const struct sample *to = first_sample(recording, phase + 1) - 1;
	struct phase_figures figures = {
		.name = names[scenario->disturbance][phase],
		.seconds = to_seconds(to->time - from->time),
		.mbps = mbps((to->delivered - from->delivered) * scenario->size, from, to),
		.capacity_mbps = capacity_mbps(scenario, phase),
		.longest_gap = recording->board->longest_gap[phase],
	};

	for (unsigned rail = 0; rail < scenario->speeds.count; rail++)
		figures.rail_mbps[rail] = rail_mbps(rail, from, to);
	return figures;
}

static bool carries_its_share(const struct scenario *scenario, const struct sample *from,
			      const struct sample *to)
{
	double share = scenario->speeds.mbps[scenario->rail] / capacity_mbps(scenario, PHASE_AFTER);
	double total = 0;

	for (unsigned rail = 0; rail < scenario->speeds.count; rail++)
		total += rail_mbps(rail, from, to);
	return total > 0 &&
	       rail_mbps((unsigned)scenario->rail, from, to) >= FULL_SHARE * share * total;
}

static double recovery_seconds(const struct scenario *scenario, const struct recording *recording)
{
	const struct sample *healed = first_sample(recording, PHASE_AFTER);
	const struct sample *end = recording->samples + recording->sample_count;
	const struct sample *to = healed;

	for (const struct sample *from = healed; from < end; from++) {
		while (to < end && to->time - from->time < SHARE_WINDOW)
			to++;
		if (to < end && carries_its_share(scenario, from, to))
			return to_seconds(from->time - healed->time);
	}
	return NAN;
}

static struct findings analyse(const struct scenario *scenario, const struct recording *recording)
{
	bool cut = scenario->disturbance == DISTURB_RAIL;
	struct findings findings = {
		.scenario = scenario,
		.recording = recording,
		.recovery_seconds = cut ? recovery_seconds(scenario, recording) : NAN,
	};

	for (enum phase phase = PHASE_BEFORE; phase <= last_phase(scenario); phase++)
		findings.phases[phase] = measure_phase(scenario, recording, phase);
	for (unsigned rail = 0; rail < scenario->speeds.count; rail++) {
		const struct rail_tally *tally =
			tally_rail(&recording->tally, testbed_rail_name(rail).s);

		if (cut && rail == (unsigned)scenario->rail)
			findings.failovers_on_cut_rail = tally->failovers;
		else
			findings.failovers_elsewhere += tally->failovers;
		findings.resent_bytes += tally->resent_bytes;
	}
	return findings;
}

static void print_speeds(const struct speeds *speeds)
{
	for (unsigned rail = 0; rail < speeds->count; rail++)
		printf("%s%d", rail ? ", " : "", speeds->mbps[rail]);
	printf(" Mbit/s");
}

static void print_heading(const struct scenario *scenario)
{
	printf("# rails of ");
	print_speeds(&scenario->speeds);
	printf(", MTU %d; messages of %s, %d in flight\n", TESTBED_MTU,
	       text_bytes(scenario->size).s, scenario->window);
	if (scenario->disturbance == DISTURB_RAIL)
		printf("# fault: %s on %s for %s\n", rail_fault_name(scenario->fault),
		       testbed_rail_name((unsigned)scenario->rail).s,
		       text_duration(scenario->durations[PHASE_DURING]).s);
	if (scenario->disturbance == DISTURB_SPEEDS) {
		printf("# the speeds change to ");
		print_speeds(&scenario->new_speeds);
		putchar('\n');
	}
}

static void print_phases(const struct findings *findings)
{
	unsigned rails = findings->recording->tally.count ? findings->scenario->speeds.count : 0;

	printf("#\n# %-8s %8s %12s %8s %12s", "phase", "seconds", "longest gap", "Mbit/s",
	       "of the rails");
	for (unsigned rail = 0; rail < rails; rail++)
		printf(" %7s", testbed_rail_name(rail).s);
	putchar('\n');
	for (enum phase phase = PHASE_BEFORE; phase <= last_phase(findings->scenario); phase++) {
		const struct phase_figures *figures = &findings->phases[phase];

		printf("  %-8s %8.2f %12s %8.0f %12s", figures->name, figures->seconds,
		       text_duration(figures->longest_gap).s, figures->mbps,
		       figures->capacity_mbps > 0
			       ? text_format("%.3f", figures->mbps / figures->capacity_mbps).s
			       : "-");
		for (unsigned rail = 0; rail < rails; rail++)
			printf(" %7.0f", figures->rail_mbps[rail]);
		putchar('\n');
	}
}

static int64_t longest_gap_since_fault(const struct findings *findings)
{
	int64_t during = findings->phases[PHASE_DURING].longest_gap;
	int64_t after = findings->phases[PHASE_AFTER].longest_gap;

	return during > after ? during : after;
}

static void print_summary(const struct findings *findings)
{
	const struct board *board = findings->recording->board;
	bool cut = findings->scenario->disturbance == DISTURB_RAIL;
	bool knows_rails = findings->recording->tally.count;

	putchar('\n');
	if (cut)
		printf("longest gap since the fault:  %s\n",
		       text_duration(longest_gap_since_fault(findings)).s);
	if (cut && knows_rails) {
		if (isnan(findings->recovery_seconds))
			printf("full share again:             not within %.1f s of healing\n",
			       findings->phases[PHASE_AFTER].seconds);
		else
			printf("full share again:             %.2f s after healing\n",
			       findings->recovery_seconds);
		printf("failovers on the cut rail:    %" PRIu64 "\n",
		       findings->failovers_on_cut_rail);
	}
	if (knows_rails) {
		printf("failovers on healthy rails:   %" PRIu64 "\n",
		       findings->failovers_elsewhere);
		printf("resent:                       %s\n", text_bytes(findings->resent_bytes).s);
	}
	printf("messages verified:            %" PRIu64 ", of which %" PRIu64 " wrong\n",
	       board->delivered, board->wrong);
}

static json_t *phases_json(const struct findings *findings)
{
	json_t *phases = json_array();

	for (enum phase phase = PHASE_BEFORE; phase <= last_phase(findings->scenario); phase++) {
		const struct phase_figures *figures = &findings->phases[phase];
		json_t *rails = json_array();

		for (unsigned rail = 0; rail < findings->scenario->speeds.count; rail++)
			json_array_append_new(rails, report_number(figures->rail_mbps[rail]));
		json_array_append_new(
			phases, json_pack("{ss sf sf sf sf so so}", "name", figures->name,
					  "seconds", figures->seconds, "longest_gap_seconds",
					  to_seconds(figures->longest_gap), "mbps", figures->mbps,
					  "capacity_mbps", figures->capacity_mbps, "of_capacity",
					  report_number(figures->mbps / figures->capacity_mbps),
					  "rail_mbps", rails));
	}
	return phases;
}

/* Running totals, so that a plot can choose its own window. */
static json_t *timeline_json(const struct findings *findings)
{
	const struct recording *recording = findings->recording;
	const struct sample *start = first_sample(recording, PHASE_BEFORE);
	json_t *timeline = json_array();

	for (const struct sample *at = start; at < recording->samples + recording->sample_count;
	     at++) {
		json_t *rails = json_array();

		for (unsigned rail = 0; rail < findings->scenario->speeds.count; rail++)
			json_array_append_new(rails,
					      json_integer((json_int_t)at->rail_bytes[rail]));
		json_array_append_new(timeline,
				      json_pack("{sf ss sI so}", "seconds",
						to_seconds(at->time - start->time), "phase",
						findings->phases[at->phase].name, "messages",
						(json_int_t)at->delivered, "rail_bytes", rails));
	}
	return timeline;
}

static json_t *findings_json(const struct findings *findings)
{
	const struct scenario *scenario = findings->scenario;
	const struct board *board = findings->recording->board;
	bool cut = scenario->disturbance == DISTURB_RAIL;
	json_t *json =
		json_pack("{sI si ss? so so sI sI}", "message_bytes", (json_int_t)scenario->size,
			  "window", scenario->window, "fault",
			  cut ? rail_fault_name(scenario->fault) : NULL, "longest_gap_seconds",
			  report_number(cut ? to_seconds(longest_gap_since_fault(findings)) : NAN),
			  "recovery_seconds", report_number(findings->recovery_seconds), "messages",
			  (json_int_t)board->delivered, "wrong", (json_int_t)board->wrong);

	if (findings->recording->tally.count)
		json_object_update_new(json, json_pack("{sI sI sI}", "failovers_on_cut_rail",
						       (json_int_t)findings->failovers_on_cut_rail,
						       "failovers_on_healthy_rails",
						       (json_int_t)findings->failovers_elsewhere,
						       "resent_bytes",
						       (json_int_t)findings->resent_bytes));
	json_object_set_new(json, "phases", phases_json(findings));
	json_object_set_new(json, "timeline", timeline_json(findings));
	return json;
}

void failover_report(const struct scenario *scenario, const struct recording *recording,
		     bool as_json)
{
	struct findings findings = analyse(scenario, recording);

	if (as_json) {
		report_json(findings_json(&findings));
		return;
	}
	print_heading(scenario);
	print_phases(&findings);
	print_summary(&findings);
}
