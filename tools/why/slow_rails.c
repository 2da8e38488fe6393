#include "tools/why/slow_rails.h"

#include "tools/trace/words.h"
#include "tools/why/finding.h"
#include "tools/why/names.h"

#define SLOW_BELOW (2.0 / 3) /* of the usual rate */
#define BUSY_LEAST 0.01	     /* of the time, for a rate to count */
#define COST_LEAST 0.05

enum { NAMESAKES_LEAST = 3, NICS_BLAMED_MOST = 4, SLOW_ONE_IN = 4 };

struct amounts {
	double seconds; /* busy */
	double bytes;
	double stripes;
};

/* What one NIC sends, for all the processes of its host. */
struct flow {
	struct nic_name from;
	struct nic_name to; /* where most of it goes; no names if it is spread */
	struct amounts now, earlier;
	unsigned siblings; /* the own rails of its device, which share the load */
	GPtrArray *processes;

	double usual; /* the rate that it falls short of; 0 unless it is slow */
	bool against_past;
	bool explained;
};

static void add_delivery(struct amounts *sum, const struct delivery *delivery, double times)
{
	sum->seconds += times * delivery->busy_us / 1e6;
	sum->bytes += times * delivery->kib * 1024.0;
	sum->stripes += times * delivery->stripes;
}

static double rate_of(const struct amounts *amounts)
{
	return amounts->bytes / MAX(amounts->seconds, 1e-9);
}

static double stripe_of(const struct amounts *amounts)
{
	return amounts->bytes / MAX(amounts->stripes, 1);
}

static bool is_nic(struct nic_name a, struct nic_name b)
{
	return a.host == b.host && a.rail == b.rail;
}

static unsigned hash_nic(const void *nic)
{
	return g_direct_hash(((const struct nic_name *)nic)->host) * 31 +
	       g_direct_hash(((const struct nic_name *)nic)->rail);
}

static int same_nic(const void *a, const void *b)
{
	return is_nic(*(const struct nic_name *)a, *(const struct nic_name *)b);
}

static struct nic_name name_nic(const char *host, const char *rail)
{
	return (struct nic_name){g_intern_string(text_safe(host, HOST_NAME_BYTES).s),
				 g_intern_string(text_safe(rail, RAIL_NAME_BYTES).s)};
}

static void free_flow(void *flow)
{
	g_ptr_array_unref(((struct flow *)flow)->processes);
	g_free(flow);
}

static unsigned count_siblings(const struct seen_activity *activity, const struct state_rail *rail)
{
	unsigned count = 0;

	for (uint32_t i = 0; i < activity->rail_count; i++)
		count += activity->rails[i].rail.device == rail->device &&
			 activity->rails[i].rail.role == ROLE_OWN;
	return count;
}

static void add_rail(GHashTable *by_nic, GPtrArray *flows, const struct watched *watched,
		     const struct seen_rail *seen)
{
	struct nic_name name = name_nic(watched->process->id.host, seen->rail.name);
	struct flow *flow = g_hash_table_lookup(by_nic, &name);
	const struct rail_pace *pace = &seen->pace;

	if (!flow) {
		flow = g_new(struct flow, 1);
		*flow = (struct flow){name, .processes = g_ptr_array_new()};
		g_hash_table_add(by_nic, flow);
		g_ptr_array_add(flows, flow);
	}
	if (pace->peer_share >= 50)
		flow->to = name_nic(pace->peer_host, pace->peer_rail);
	flow->siblings = count_siblings(&watched->process->activity, &seen->rail);
	add_once(flow->processes, watched->process);
	add_delivery(&flow->earlier, &pace->earlier, pace->earlier_seconds);
	for (unsigned i = 0; i < watched->first + WINDOW_SECONDS; i++)
		add_delivery(i < watched->first ? &flow->earlier : &flow->now, &pace->seconds[i],
			     1);
}

/* A standby gets only what the NIC's own device leaves, and is neither blamed nor a yardstick. */
static GPtrArray *list_flows(const GArray *window)
{
	g_autoptr(GHashTable) by_nic = g_hash_table_new(hash_nic, same_nic);
	GPtrArray *flows = g_ptr_array_new_with_free_func(free_flow);

	array_for_each (const struct watched, watched, window) {
		const struct seen_activity *activity = &watched->process->activity;

		for (uint32_t i = 0; i < activity->rail_count; i++)
			if (activity->rails[i].rail.role == ROLE_OWN)
				add_rail(by_nic, flows, watched, &activity->rails[i]);
	}
	for (unsigned i = flows->len; i--;) {
		const struct amounts *now = &((struct flow *)flows->pdata[i])->now;

		if (now->seconds < BUSY_LEAST * WINDOW_SECONDS || !now->bytes)
			g_ptr_array_remove_index_fast(flows, i);
	}
	return flows;
}

static int slowest_first(const void *a, const void *b)
{
	return ORDER(rate_of(&(*(struct flow *const *)a)->now),
		     rate_of(&(*(struct flow *const *)b)->now));
}

/* Its upper quartile, which holds while most of the fabric is slow. They are sorted. */
static const struct amounts *yardstick_of(const GPtrArray *flows)
{
	return &((struct flow *)flows->pdata[3 * flows->len / 4])->now;
}

static double cost_of(const struct flow *flow)
{
	return flow->now.seconds / WINDOW_SECONDS * (1 - rate_of(&flow->now) / flow->usual) /
	       flow->siblings;
}

/* Smaller stripes take longer for each byte on any link. */
static bool falls_short(struct flow *flow, const struct amounts *usual)
{
	flow->usual = rate_of(usual);
	if (rate_of(&flow->now) >= SLOW_BELOW * flow->usual ||
	    2 * stripe_of(&flow->now) < stripe_of(usual) || cost_of(flow) < COST_LEAST)
		flow->usual = 0;
	return flow->usual > 0;
}

/* Rails of one name are alike from host to host, where those of one host may differ by design. */
static GPtrArray *list_slow(const GPtrArray *flows)
{
	g_autoptr(GHashTable) namesakes = index_new();
	GPtrArray *slow = g_ptr_array_new();
	struct flow *flow;

	list_for_each (flow, flows)
		index_add(namesakes, flow->from.rail, flow);
	list_for_each (flow, flows) {
		const GPtrArray *alike = g_hash_table_lookup(namesakes, flow->from.rail);

		if (!falls_short(flow, yardstick_of(alike->len >= NAMESAKES_LEAST ? alike : flows)))
			flow->against_past =
				flow->earlier.seconds >= 1 && falls_short(flow, &flow->earlier);
		if (flow->usual)
			g_ptr_array_add(slow, flow);
	}
	return slow;
}

static bool touches(const struct flow *flow, struct nic_name nic)
{
	return !flow->explained && (is_nic(flow->from, nic) || is_nic(flow->to, nic));
}

struct suspect {
	struct nic_name nic;
	unsigned flows;
	struct nic_name rival; /* one that explains the very same flows */
};

static unsigned count_touching(const GPtrArray *slow, struct nic_name a, struct nic_name b)
{
	const struct flow *flow;
	unsigned count = 0;

	list_for_each (flow, slow)
		count += touches(flow, a) && touches(flow, b);
	return count;
}

/* Of the two ends of the slowest flow that is left, the one that more slow flows have in common. */
static struct suspect next_suspect(const GPtrArray *slow)
{
	struct suspect suspect = {0};
	struct flow *flow;

	list_for_each (flow, slow) {
		if (flow->explained || suspect.flows)
			continue;

		unsigned from = count_touching(slow, flow->from, flow->from);
		unsigned to = flow->to.host ? count_touching(slow, flow->to, flow->to) : 0;

		suspect = to > from ? (struct suspect){flow->to, .flows = to}
				    : (struct suspect){flow->from, .flows = from};
		if (to && count_touching(slow, flow->from, flow->to) == MAX(from, to))
			suspect.rival = flow->to;
	}
	return suspect;
}

static struct text nic_text(struct nic_name nic)
{
	return text_format("%s of %s", nic.rail, nic.host);
}

static void tell_flow(const struct flow *flow, GPtrArray *facts)
{
	add_line(facts, "%s delivers %s%s%s while it is busy, where %s %s.", nic_text(flow->from).s,
		 text_bit_rate(rate_of(&flow->now)).s, flow->to.host ? " to " : "",
		 flow->to.host ? nic_text(flow->to).s : "",
		 flow->against_past ? "earlier in this job it did" : "the job's faster rails do",
		 text_bit_rate(flow->usual).s);
}

/* `nic` is NULL for all of them. */
static void take_flows(struct slowdown *slowdown, const GPtrArray *slow, const struct nic_name *nic)
{
	enum { FLOWS_TOLD = 3 };
	struct flow *flow;

	list_for_each (flow, slow) {
		if (nic && !touches(flow, *nic))
			continue;
		if (!slowdown->facts->len) {
			bool inbound = nic && !is_nic(flow->from, *nic);

			slowdown->slowest[inbound] = flow->from;
			slowdown->slowest[!inbound] = flow->to;
		}
		if (slowdown->facts->len < FLOWS_TOLD)
			tell_flow(flow, slowdown->facts);
		if (!nic || is_nic(flow->from, *nic))
			g_ptr_array_extend(slowdown->culprits, flow->processes, NULL, NULL);
		slowdown->share = MIN(MAX(slowdown->share, cost_of(flow)), 0.99);
		flow->explained = true;
	}
	sort_processes(slowdown->culprits);
}

static void blame_nic(GPtrArray *slowdowns, const GPtrArray *slow, struct suspect suspect)
{
	struct slowdown *slowdown =
		slowdowns_add(slowdowns, SLOWED_BY_RAIL,
			      suspect.rival.host ? CONFIDENCE_MEDIUM : CONFIDENCE_HIGH, 0);

	slowdown->nic = suspect.nic;
	slowdown->other_end = suspect.rival;
	take_flows(slowdown, slow, &suspect.nic);
	if (suspect.rival.host)
		slowdown->summary = text_format("the link between %s and %s is slow",
						nic_text(suspect.nic).s, nic_text(suspect.rival).s);
	else
		slowdown->summary = text_format("rail %s is slow", nic_text(suspect.nic).s);
}

static void blame_fabric(GPtrArray *slowdowns, const GPtrArray *slow, unsigned flow_count)
{
	struct slowdown *slowdown =
		slowdowns_add(slowdowns, SLOWED_BY_FABRIC, CONFIDENCE_MEDIUM, 0);

	take_flows(slowdown, slow, NULL);
	slowdown->summary = text_format(
		"the fabric is congested: %u of %u rails are slow, on %s, with no NIC in common",
		slow->len, flow_count, hosts_text(slowdown->culprits).s);
}

void slow_rails_find(GPtrArray *slowdowns, const GArray *window)
{
	g_autoptr(GPtrArray) flows = list_flows(window);

	g_ptr_array_sort(flows, slowest_first);

	g_autoptr(GPtrArray) slow = list_slow(flows);
	unsigned before = slowdowns->len,
		 most = SLOW_ONE_IN * slow->len <= flows->len ? NICS_BLAMED_MOST : 1;
	struct suspect suspect;

	while ((suspect = next_suspect(slow)).flows && slowdowns->len - before < most)
		blame_nic(slowdowns, slow, suspect);
	if (!suspect.flows)
		return;
	g_ptr_array_set_size(slowdowns, (int)before);
	blame_fabric(slowdowns, slow, flows->len);
}
