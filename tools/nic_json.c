#include "tools/nic_json.h"

#include "plugin/util/numbers.h"

static json_t *figure_json(uint32_t value)
{
	return value ? json_integer(value) : json_null();
}

static json_t *pcie_json(const struct pcie_link *link)
{
	if (!link->speed)
		return json_null();
	return json_pack("{s:f, s:f, s:i, s:i}", "gt_per_second", link->speed / 10.0,
			 "max_gt_per_second", link->most_speed / 10.0, "lanes", link->lanes,
			 "max_lanes", link->most_lanes);
}

json_t *nic_change_json(const struct nic_change *untrusted)
{
	struct nic_change change = *untrusted;
	json_t *counts = json_object(), *saturated = json_array();

	nic_change_tame(&change);
	for (unsigned i = 0; i < NIC_COUNTER_COUNT; i++) {
		if (change.known >> i & 1)
			json_object_set_new(
				counts, nic_counter_name(i),
				json_integer((json_int_t)MIN(change.counts[i], INT64_MAX)));
		if (change.saturated >> i & 1)
			json_array_append_new(saturated, json_string(nic_counter_name(i)));
	}
	return json_pack("{s:s, s:s, s:o, s:o, s:o, s:o, s:f, s:o, s:o, s:b, s:b}", "kind",
			 nic_kind_name(change.link.kind), "state",
			 nic_state_name(change.link.state), "speed_mbps",
			 figure_json(change.link.mbps), "earlier_speed_mbps",
			 figure_json(change.earlier_mbps), "lanes", figure_json(change.link.lanes),
			 "pcie", pcie_json(&change.link.pcie), "span_seconds",
			 to_seconds(change.span), "counts", counts, "saturated", saturated,
			 "was_reset", change.was_reset, "stalled", change.stalled);
}
