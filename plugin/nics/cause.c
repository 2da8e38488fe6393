#include "plugin/nics/cause.h"

#include "plugin/util/numbers.h"

/* A sound link has a bit error now and then, which must not hide a better explanation. */
enum { BIT_ERRORS_MANY = 10 };
/*
 * Every busy port waits a little. A tick is some nanoseconds, so this is
 * some percent of the time.
 */
#define WAIT_TICKS_A_SECOND 1e7

static bool is_lost(const struct nic_change *change)
{
	return change->stalled || change->link.state == NIC_ABSENT;
}

static bool is_disabled(const struct nic_change *change)
{
	return change->link.state == NIC_DISABLED;
}

static bool has_bus_failures(const struct nic_change *change)
{
	return change->counts[NIC_PCIE_UNCORRECTED_ERRORS];
}

static bool has_bad_link(const struct nic_change *change)
{
	const uint64_t *counts = change->counts;

	return change->link.state == NIC_DOWN || nic_has_slowed(change) || counts[NIC_LINK_DOWNS] ||
	       counts[NIC_LINK_RECOVERIES] || counts[NIC_INTEGRITY_ERRORS] ||
	       MAX(counts[NIC_SYMBOL_ERRORS], counts[NIC_RECEIVE_ERRORS]) >= BIT_ERRORS_MANY;
}

static bool is_unmanaged(const struct nic_change *change)
{
	return change->link.state == NIC_INITIALIZING || change->counts[NIC_PARTITION_ERRORS];
}

/* Congestion delays packets, and seldom leaves them without any answer. */
static bool has_bad_fabric(const struct nic_change *change)
{
	const uint64_t *counts = change->counts;

	return counts[NIC_REMOTE_ERRORS] || counts[NIC_BUFFER_OVERRUNS] || counts[NIC_TIMEOUTS] ||
	       counts[NIC_UNANSWERED];
}

/* It comes before congestion, since a NIC behind a slow bus pauses its switch. */
static bool has_weak_bus(const struct nic_change *change)
{
	return pcie_is_degraded(&change->link.pcie) ||
	       change->counts[NIC_PCIE_CORRECTED_ERRORS] >= BIT_ERRORS_MANY;
}

static bool is_congested(const struct nic_change *change)
{
	const uint64_t *counts = change->counts;

	return counts[NIC_PAUSES_RECEIVED] || counts[NIC_PAUSES_SENT] ||
	       counts[NIC_CNPS_RECEIVED] || counts[NIC_CNPS_SENT] || counts[NIC_THROTTLED] ||
	       counts[NIC_RECEIVE_DROPS] || counts[NIC_TRANSMIT_DROPS] ||
	       (double)counts[NIC_TRANSMIT_WAITS] > WAIT_TICKS_A_SECOND * to_seconds(change->span);
}

static bool has_bit_errors(const struct nic_change *change)
{
	return change->counts[NIC_SYMBOL_ERRORS] || change->counts[NIC_RECEIVE_ERRORS];
}

static bool loses_packets(const struct nic_change *change)
{
	return change->counts[NIC_RETRANSMISSIONS] || change->counts[NIC_OUT_OF_SEQUENCE] ||
	       change->counts[NIC_SEQUENCE_ERRORS];
}

static bool was_compared(const struct nic_change *change)
{
	return change->known && change->span;
}

/* The first that holds at either end decides: a fault higher up also moves the counters below. */
static const struct rule {
	bool (*holds)(const struct nic_change *change);
	enum nic_cause cause;
} rules[] = {
	{is_lost, NIC_CAUSE_ADAPTER},	    {is_disabled, NIC_CAUSE_DISABLED},
	{has_bus_failures, NIC_CAUSE_PCIE}, {has_bad_link, NIC_CAUSE_CABLE},
	{is_unmanaged, NIC_CAUSE_MANAGER},  {has_bad_fabric, NIC_CAUSE_SWITCH},
	{has_weak_bus, NIC_CAUSE_PCIE},	    {is_congested, NIC_CAUSE_CONGESTION},
	{has_bit_errors, NIC_CAUSE_CABLE},  {loses_packets, NIC_CAUSE_SWITCH},
	{was_compared, NIC_CAUSE_NONE},
};

struct nic_verdict nic_judge(const struct nic_change *near, const struct nic_change *far)
{
	for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
		struct nic_verdict verdict = {rule->cause, rule->holds(near),
					      far && rule->holds(far)};

		if (verdict.at_near || verdict.at_far)
			return verdict;
	}
	return (struct nic_verdict){.cause = NIC_CAUSE_UNKNOWN};
}
