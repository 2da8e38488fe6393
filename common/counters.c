#include "common/counters.h"

#include <string.h>

#include "state_file.h"

#define BIT(word) (1U << (word))

enum {
	SHARED_STAGES = BIT(STAGE_CONNECTED) | BIT(STAGE_CLOSING) | BIT(STAGE_FAILED),
	SEND_STAGES = SHARED_STAGES | BIT(STAGE_CREATE) | BIT(STAGE_PROBE) | BIT(STAGE_SEND_CONN) |
		      BIT(STAGE_CONN_REQ_PENDING) | BIT(STAGE_CONN_RESP_PENDING),
	RECV_STAGES = SHARED_STAGES | BIT(STAGE_LISTENING) | BIT(STAGE_RECV_CONN) |
		      BIT(STAGE_SEND_RESP) | BIT(STAGE_RESP_PENDING),
};

static struct text label_if(bool used, const char *name, const char *word)
{
	return used ? text_format(",%s=\"%s\"", name, word) : (struct text){""};
}

static struct text by_path_state(unsigned state)
{
	return label_if(state != PATH_UNUSED, "state", path_state_name(state));
}

static struct text by_probe_result(unsigned result)
{
	return label_if(result != PROBE_NONE && result < PROBE_RESULT_COUNT, "result",
			probe_result_name(result));
}

static struct text by_stage(unsigned stage)
{
	return label_if((SEND_STAGES | RECV_STAGES) & BIT(stage), "stage", stage_name(stage));
}

static struct text by_direction_and_stage(unsigned index)
{
	unsigned direction = index / WORDS_MAX, stage = index % WORDS_MAX;

	if (!((direction == DIRECTION_SEND ? SEND_STAGES : RECV_STAGES) & BIT(stage)))
		return (struct text){""};
	return text_format(",direction=\"%s\"%s", direction_name(direction), by_stage(stage).s);
}

static struct text by_failure(unsigned failure)
{
	return label_if(failure != FAILURE_NONE && failure < FAILURE_COUNT, "reason",
			failure_name(failure));
}

static struct text by_init_failure(unsigned failure)
{
	return label_if(failure < INIT_FAILURE_COUNT, "reason", init_failure_name(failure));
}

/* clang-format off */

#define METRIC(owner, field, metric, kind, scale, text, ...) \
	{ .name = (metric), .help = (text), .type = METRIC_##kind, .unit = UNIT_##scale, \
	  .offset = offsetof(struct owner, field), \
	  .values = sizeof(((struct owner *)0)->field) / (sizeof(uint64_t)), __VA_ARGS__ },
#define RAIL(...) METRIC(rail_counters, __VA_ARGS__)
#define COMM(...) METRIC(comm_counters, __VA_ARGS__)

/* NOLINTBEGIN(bugprone-sizeof-expression): a histogram, too, is a run of uint64_t */

const struct metric rail_metrics[] = {
	RAIL_METRICS(RAIL)
	RAIL(paths, "railscope_rail_paths", GAUGE, PLAIN,
	     "Paths from this rail to peers with connections, summed over workers.",
	     .labels = by_path_state)
	RAIL(probes, "railscope_probes_total", COUNTER, PLAIN,
	     "Probe attempts from this rail, by how they ended.",
	     .labels = by_probe_result)
	RAIL(probe_rtt, "railscope_probe_rtt_seconds", HISTOGRAM, NANOSECONDS,
	     "Round-trip time of answered probes.",
	     .first_bound = PROBE_RTT_FIRST_NS)
	RAIL(stripe_latency, "railscope_rail_stripe_latency_seconds", HISTOGRAM, NANOSECONDS,
	     "Time from sending a stripe to its acknowledgement.",
	     .first_bound = STRIPE_LATENCY_FIRST_NS)
	{0},
};

const struct metric comm_metrics[] = {
	COMM_METRICS(COMM)
	COMM(connections, "railscope_comm_connections", GAUGE, PLAIN,
	     "Connections and listeners in each stage.",
	     .labels = by_direction_and_stage)
	COMM(stage_ns, "railscope_comm_stage_seconds_total", COUNTER, NANOSECONDS,
	     "Time that connections spent in each stage, added as they leave it.",
	     .labels = by_stage)
	COMM(failures, "railscope_comm_failures_total", COUNTER, PLAIN,
	     "Connections that failed.",
	     .labels = by_failure)
	COMM(message_size, "railscope_comm_message_size_bytes", HISTOGRAM, PLAIN,
	     "Sizes of sends.",
	     .first_bound = MESSAGE_SIZE_FIRST)
	COMM(network_ns, "railscope_comm_network_seconds_total", COUNTER, NANOSECONDS,
	     "Time in which the next move was the network's or a peer's. A late rank has the least.")
	{0},
};

const struct metric header_metrics[] = {
	METRIC(state_header, init_failures, "railscope_init_failures_total", COUNTER, PLAIN,
	       "Failed inits. NCCL then uses its own transports, unless NCCL_NET names the plugin.",
	       .labels = by_init_failure)
	{0},
};

/* NOLINTEND(bugprone-sizeof-expression) */
/* clang-format on */

static uint64_t *writable_values(const struct metric *metric, void *counters)
{
	return (void *)((char *)counters + metric->offset);
}

static bool is_gauge(const struct metric *metric)
{
	return metric->type == METRIC_GAUGE || metric->type == METRIC_PEAK;
}

void counters_add(const struct metric *table, void *total, const void *slot)
{
	for (const struct metric *metric = table; metric->name; metric++) {
		uint64_t *sums = writable_values(metric, total);
		const uint64_t *values = metric_values(metric, slot);

		for (size_t i = 0; i < metric->values; i++) {
			uint64_t value = is_gauge(metric) ? gauge_value(values[i]) : values[i];

			if (metric->type != METRIC_PEAK)
				sums[i] += value;
			else if (value > sums[i])
				sums[i] = value;
		}
	}
}

void counters_hold(const struct metric *table, void *counters, const void *earlier)
{
	for (const struct metric *metric = table; metric->name; metric++) {
		uint64_t *values = writable_values(metric, counters);
		const uint64_t *floors = metric_values(metric, earlier);

		for (size_t i = 0; i < metric->values && !is_gauge(metric); i++)
			if (values[i] < floors[i])
				values[i] = floors[i];
	}
}

void counters_clear_gauges(const struct metric *table, void *counters)
{
	for (const struct metric *metric = table; metric->name; metric++)
		if (is_gauge(metric))
			memset(writable_values(metric, counters), 0,
			       metric->values * sizeof(uint64_t));
}
