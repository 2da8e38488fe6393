#include "exporter/nic_metrics.h"

#include <stdlib.h>

#include "exporter/samples.h"
#include "plugin/util/numbers.h"

#define BYTES_IN_MBIT	      UINT64_C(125000)
#define TRANSFERS_IN_TENTH_GT UINT64_C(100000000)

struct shown_nic {
	const struct listed_nic *listed;
	struct text labels;
	struct nic_status status;
};

static void write_info(struct page *page, const struct shown_nic *nic)
{
	struct text more = text_format(",kind=\"%s\",model=\"%s\",rdma_rail=\"%s\"",
				       nic_kind_name(nic->status.totals.link.kind),
				       nic->listed->model, escaped(nic->listed->rdma_rail).s);

	if (nic->status.readings)
		write_sample(page, nic->labels.s, more.s, 1);
}

static void write_state(struct page *page, const struct shown_nic *nic)
{
	const char *state = nic_state_name(nic->status.totals.link.state);

	write_sample(page, nic->labels.s, text_format(",state=\"%s\"", state).s, 1);
}

static void write_age(struct page *page, const struct shown_nic *nic)
{
	write_sample(page, nic->labels.s, "", (uint64_t)nic->status.age);
}

static void write_saturated(struct page *page, const struct shown_nic *nic)
{
	for (unsigned i = 0; i < NIC_COUNTER_COUNT; i++) {
		if (nic->status.totals.saturated >> i & 1)
			write_sample(page, nic->labels.s,
				     text_format(",counter=\"%s\"", nic_counter_name(i)).s, 1);
	}
}

/* Defines a writer for a figure of the link. One that the NIC does not tell has no series. */
#define LINK_FIGURE(writer, field, scale) \
	static void writer(struct page *page, const struct shown_nic *nic) \
	{ \
		uint64_t value = nic->status.totals.link.field; \
\
		if (value) \
			write_sample(page, nic->labels.s, "", (scale)*value); \
	}

LINK_FIGURE(write_speed, mbps, BYTES_IN_MBIT)
LINK_FIGURE(write_lanes, lanes, 1)
LINK_FIGURE(write_pcie_speed, pcie.speed, TRANSFERS_IN_TENTH_GT)
LINK_FIGURE(write_pcie_most_speed, pcie.most_speed, TRANSFERS_IN_TENTH_GT)
LINK_FIGURE(write_pcie_lanes, pcie.lanes, 1)
LINK_FIGURE(write_pcie_most_lanes, pcie.most_lanes, 1)

static const struct gauge {
	const char *name;
	void (*write)(struct page *page, const struct shown_nic *nic);
	const char *help;
	enum metric_unit unit;
} gauges[] = {
	{"railscope_nic_info", write_info, .help = "Always 1. Says what this NIC is."},
	{"railscope_nic_state", write_state, .help = "Always 1. Says what state its link is in."},
	{"railscope_nic_speed_bytes_per_second", write_speed,
	 .help = "The rate of its link, while that is up."},
	{"railscope_nic_lanes", write_lanes,
	 .help = "The width of its InfiniBand link, while that is up."},
	{"railscope_nic_pcie_transfers_per_second", write_pcie_speed,
	 .help = "The speed of a lane of its PCIe link."},
	{"railscope_nic_pcie_max_transfers_per_second", write_pcie_most_speed,
	 .help = "The speed that both ends of that link support."},
	{"railscope_nic_pcie_lanes", write_pcie_lanes, .help = "The width of its PCIe link."},
	{"railscope_nic_pcie_max_lanes", write_pcie_most_lanes,
	 .help = "The width that both ends of that link support."},
	{"railscope_nic_saturated", write_saturated,
	 .help = "1 for each counter that has stopped at its maximum."},
	{"railscope_nic_reading_age_seconds", write_age, "Time since its driver last answered.",
	 UNIT_NANOSECONDS},
};

#define COUNTER_METRIC(id, word, text) {.name = "railscope_nic_" word "_total", .help = (text)},

static const struct metric counters[] = {NIC_COUNTERS(COUNTER_METRIC)};

static void write_nics(struct page *page, const struct shown_nic *nics, unsigned count)
{
	for (const struct gauge *gauge = gauges; gauge < gauges + COUNT_OF(gauges); gauge++) {
		struct metric metric = {.name = gauge->name,
					.help = gauge->help,
					.type = METRIC_GAUGE,
					.unit = gauge->unit};

		begin_metric(page, &metric);
		for (unsigned i = 0; i < count; i++)
			gauge->write(page, &nics[i]);
	}
	for (unsigned counter = 0; counter < NIC_COUNTER_COUNT; counter++) {
		begin_metric(page, &counters[counter]);
		for (const struct shown_nic *nic = nics; nic < nics + count; nic++) {
			if (nic->status.totals.known >> counter & 1)
				write_sample(page, nic->labels.s, "",
					     nic->status.totals.counts[counter]);
		}
	}
}

bool nic_metrics_write(FILE *out, const struct nic_inventory *inventory)
{
	static const struct metric omitted = {
		.name = "railscope_exporter_nics_omitted",
		.help = "NICs left out for the limit on their number.",
		.type = METRIC_GAUGE};
	struct page page = {.out = out};

	if (!nic_inventory_is_on(inventory))
		return true;

	struct shown_nic *nics = calloc(inventory->count + 1, sizeof(*nics));

	if (!nics)
		return false;
	for (unsigned i = 0; i < inventory->count; i++) {
		const struct listed_nic *listed = &inventory->nics[i];

		nics[i] = (struct shown_nic){listed,
					     text_format("rail=\"%s\"", escaped(listed->rail).s),
					     nic_watch_status(listed->watch)};
	}
	write_nics(&page, nics, inventory->count);
	write_single(&page, &omitted, inventory->omitted);
	free(nics);
	return true;
}
