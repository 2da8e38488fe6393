#include "plugin/nics/words.h"

#include <inttypes.h>
#include <string.h>

/* Two changes and a suggestion must fit in one line of NCCL's log. */
enum { CHANGE_CHARACTERS = 300, COUNTS_CHARACTERS = 190, NAME_CHARACTERS = 96 };

/* Without printf's decimal point, which is the host program's locale's. */
static void add_tenths(struct line *line, uint32_t tenths)
{
	line_add(line, "%u", tenths / 10);
	if (tenths % 10)
		line_add(line, ".%u", tenths % 10);
}

static void add_rate(struct line *line, uint32_t mbps)
{
	if (mbps < 1000) {
		line_add(line, "%u Mbit/s", mbps);
		return;
	}
	add_tenths(line, mbps / 100);
	line_add(line, " Gbit/s");
}

static void add_link(struct line *line, const struct nic_change *change)
{
	static const char *const states[NIC_STATE_COUNT] = {
		[NIC_STATE_UNKNOWN] = "link unknown",
		[NIC_UP] = "link up",
		[NIC_DOWN] = "no link",
		[NIC_INITIALIZING] = "link not activated",
		[NIC_DISABLED] = "port disabled",
		[NIC_ABSENT] = "not in sysfs",
	};

	line_add(line, "%s", states[change->link.state]);
	if (change->link.mbps) {
		line_add(line, " at ");
		add_rate(line, change->link.mbps);
	}
	if (change->link.lanes)
		line_add(line, " (%uX)", change->link.lanes);
	if (nic_has_slowed(change)) {
		line_add(line, ", was ");
		add_rate(line, change->earlier_mbps);
	}
}

static void add_pcie(struct line *line, const struct pcie_link *link)
{
	line_add(line, "; PCIe at ");
	add_tenths(line, link->speed);
	line_add(line, " GT/s x%u instead of ", link->lanes);
	add_tenths(line, link->most_speed);
	line_add(line, " GT/s x%u", link->most_lanes);
}

static void add_span(struct line *line, int64_t span)
{
	int64_t seconds = (span + NS_PER_S - 1) / NS_PER_S;

	if (seconds < 120)
		line_add(line, "; in %" PRId64 " s", seconds);
	else
		line_add(line, "; in %" PRId64 " min", seconds / 60);
}

/* The vocabulary has the most telling counters first, so those are the ones that fit. */
static void add_counts(struct line *line, const struct nic_change *change)
{
	unsigned moved = 0, left_out = 0;

	add_span(line, change->span);
	for (unsigned i = 0; i < NIC_COUNTER_COUNT; i++) {
		if (!change->counts[i])
			continue;
		if (moved++ && line->length > COUNTS_CHARACTERS)
			left_out++;
		else
			line_add(line, ", %s +%" PRIu64, nic_counter_name(i), change->counts[i]);
	}
	if (left_out)
		line_add(line, " and %u more", left_out);
	if (!moved)
		line_add(line, ", no counter moved");
}

static void add_doubts(struct line *line, const struct nic_change *change)
{
	const char *lead_in = "; stopped at the maximum: ";

	if (change->was_reset)
		line_add(line, "; counters were cleared");
	for (unsigned i = 0; i < NIC_COUNTER_COUNT; i++) {
		if (change->saturated >> i & 1) {
			line_add(line, "%s%s", lead_in, nic_counter_name(i));
			lead_in = ", ";
		}
	}
}

void line_add_nic_change(struct line *line, const struct nic_change *untrusted)
{
	struct nic_change change = *untrusted;
	struct line words = {0};

	nic_change_tame(&change);
	if (change.stalled)
		line_add(&words, "its driver does not answer");
	if (!change.link.state && !change.known) {
		line_add(line, "%s", change.stalled ? words.s : "no reading");
		return;
	}
	line_add(&words, "%s", change.stalled ? "; before that, " : "");
	add_link(&words, &change);
	if (pcie_is_degraded(&change.link.pcie))
		add_pcie(&words, &change.link.pcie);
	if (change.known && change.span)
		add_counts(&words, &change);
	add_doubts(&words, &change);
	if (words.length > CHANGE_CHARACTERS)
		memcpy(words.s + CHANGE_CHARACTERS - 3, "...", sizeof("..."));
	line_add(line, "%s", words.s);
}

/* The names of the ends that show the cause go between the two parts. */
static const struct suggestion {
	const char *before, *after;
} suggestions[NIC_CAUSE_COUNT] = {
	[NIC_CAUSE_UNKNOWN] = {"There are no counters to go by", ""},
	[NIC_CAUSE_NONE] = {"Nothing that shows a fault changed at ",
			    ", which leaves the switches, the routes and the settings"},
	[NIC_CAUSE_ADAPTER] = {"That suggests the firmware, the driver or the slot of ",
			       "; see dmesg there"},
	[NIC_CAUSE_DISABLED] = {"That suggests that somebody has disabled ", ""},
	[NIC_CAUSE_CABLE] = {"That suggests the cable or an optic of ",
			     ", or else its switch port"},
	[NIC_CAUSE_PCIE] = {"That suggests the PCIe link of ", "; check the slot and the riser"},
	[NIC_CAUSE_MANAGER] = {"That suggests the subnet manager, or the partitions of ", ""},
	[NIC_CAUSE_SWITCH] = {"That suggests a switch, or a link beyond the cable of ", ""},
	[NIC_CAUSE_CONGESTION] = {"That suggests congestion, as seen by ", ""},
};

static void add_name(struct line *line, const char *lead_in, const char *untrusted)
{
	char name[NAME_CHARACTERS];

	COPY_TEXT(name, untrusted);
	line_add(line, "%s%s", lead_in, name);
}

void line_add_nic_suggestion(struct line *line, const struct named_change *near,
			     const struct named_change *far)
{
	struct nic_verdict verdict = nic_judge(near->change, far ? far->change : NULL);

	line_add(line, "%s", suggestions[verdict.cause].before);
	if (verdict.at_near)
		add_name(line, "", near->name);
	if (far && verdict.at_far)
		add_name(line, verdict.at_near ? " and " : "", far->name);
	line_add(line, "%s.", suggestions[verdict.cause].after);
}
