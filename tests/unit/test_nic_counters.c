/* Counters that stop, wrap and are cleared; what a change suggests; and a driver's statistics. */
#include <dlfcn.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>

#include "plugin/nics/ethtool.h"
#include "plugin/nics/span.h"
#include "plugin/nics/words.h"
#include "plugin/util/numbers.h"
#include "tests/support/suite.h"

#define MINUTE (60 * NS_PER_S)

static unsigned source_named(const char *name)
{
	unsigned source = 0;

	while (strcmp(nic_sources[source].name, name) != 0)
		ck_assert_uint_lt(++source, nic_source_count);
	return source;
}

static struct nic_tally tally;

/* A reading, a minute after the last, that has just this source; or none, for NULL. */
static struct nic_change read_one(enum nic_state state, const char *source, uint64_t value)
{
	struct nic_reading reading = {.link.state = (uint8_t)state};

	if (source)
		source_set(&reading.sources, source_named(source), value);
	nic_tally_add(&tally, &reading, tally.totals.read_at + MINUTE);
	return nic_tally_recent(&tally);
}

static const struct step {
	const char *source;
	uint64_t before, after, counted;
	bool reset, saturated;
} steps[] = {
	{"symbol_error", 10, 25, .counted = 15},
	{"symbol_error", 65000, 65535, 535, .saturated = true},
	{"symbol_error", 65000, 3, 3, .reset = true},
	{"link_downed", 255, 255, 0, .saturated = true},
	{"link_downed", 255, 0, 0, .reset = true},
	{"excessive_buffer_overrun_errors", 14, 15, 1, .saturated = true},
	{"out_of_sequence", UINT32_MAX - 1, 5, .counted = 7},
	{"out_of_sequence", 9, UINT32_MAX, .counted = UINT32_MAX - 9},
	{"out_of_sequence", 1000, 5, 5, .reset = true},
	{"retrans_pkts", UINT32_MAX - 1, 5, 5, .reset = true},
};

TEST_EACH(a_counter_that_stops_wraps_or_is_cleared_is_counted_right, steps)
{
	const struct step *step = &steps[_i];
	enum nic_counter counter = nic_sources[source_named(step->source)].counter;

	read_one(NIC_UP, step->source, step->before);

	struct nic_change change = read_one(NIC_UP, step->source, step->after);

	ck_assert_uint_eq(change.counts[counter], step->counted);
	ck_assert_uint_eq(tally.totals.counts[counter], step->before + step->counted);
	ck_assert_uint_eq(change.was_reset, step->reset);
	ck_assert_uint_eq(change.saturated, (uint32_t)step->saturated << counter);
}

TEST(a_file_that_comes_and_goes_adds_only_its_growth)
{
	read_one(NIC_UP, NULL, 0);
	ck_assert_uint_eq(read_one(NIC_UP, "symbol_error", 500).counts[NIC_SYMBOL_ERRORS], 0);
	read_one(NIC_UP, NULL, 0);

	struct nic_change change = read_one(NIC_UP, "symbol_error", 502);

	ck_assert_uint_eq(change.counts[NIC_SYMBOL_ERRORS], 2);
	ck_assert(!change.was_reset);
}

TEST(a_link_that_goes_down_is_counted_after_its_counter_has_stopped)
{
	read_one(NIC_UP, "link_downed", 255);
	read_one(NIC_DOWN, "link_downed", 255);
	read_one(NIC_DOWN, "link_downed", 255);
	ck_assert_uint_eq(read_one(NIC_UP, "link_downed", 255).counts[NIC_LINK_DOWNS], 1);
}

TEST(a_recent_change_reaches_five_minutes_back)
{
	struct nic_change change;

	for (unsigned minute = 0; minute < 20; minute++)
		change = read_one(NIC_UP, "symbol_error", 3 * minute);
	ck_assert_int_eq(change.span, 5 * MINUTE);
	ck_assert_uint_eq(change.counts[NIC_SYMBOL_ERRORS], 15);
}

#define MOVED(...) \
	{ \
		.span = MINUTE, .link.state = NIC_UP, .known = UINT32_MAX, .counts = { \
			__VA_ARGS__ \
		} \
	}

static const struct story {
	struct nic_change near, far;
	const char *suggestion;
} stories[] = {
	{MOVED(0), MOVED([NIC_CORRECTED_BITS] = 9999, [NIC_TRANSMIT_WAITS] = 9999),
	 "Nothing that shows a fault changed at A and B,"},
	{MOVED([NIC_TIMEOUTS] = 7), MOVED([NIC_SYMBOL_ERRORS] = 400), "an optic of B,"},
	{MOVED([NIC_TIMEOUTS] = 7), MOVED([NIC_SYMBOL_ERRORS] = 1), "a switch, or a link beyond"},
	{MOVED([NIC_OUT_OF_SEQUENCE] = 7), MOVED([NIC_CNPS_SENT] = 9), "congestion, as seen by B."},
	{MOVED([NIC_TRANSMIT_WAITS] = 4000000000), MOVED(0), "congestion, as seen by A."},
	{{.link.pcie = {320, 320, 8, 16}}, MOVED([NIC_PAUSES_RECEIVED] = 5), "PCIe link of A;"},
	{{.link.mbps = 100000, .earlier_mbps = 400000}, MOVED(0), "an optic of A,"},
	{{.link.state = NIC_INITIALIZING}, MOVED([NIC_TIMEOUTS] = 7), "subnet manager"},
	{{.link.state = NIC_DOWN}, {.stalled = true}, "the slot of B;"},
	{{0}, {0}, "no counters to go by"},
};

TEST_EACH(the_gravest_sign_at_either_end_decides, stories)
{
	const struct story *story = &stories[_i];
	struct line line = {0};

	line_add_nic_suggestion(&line, &(struct named_change){"A", &story->near},
				&(struct named_change){"B", &story->far});
	ck_assert_msg(strstr(line.s, story->suggestion), "%s", line.s);
}

TEST(a_change_is_put_into_words)
{
	struct nic_change change = MOVED([NIC_SYMBOL_ERRORS] = 12);
	struct line line = {0};

	change.link =
		(struct nic_link){NIC_INFINIBAND, NIC_UP, 2, .mbps = 200000, {25, 320, 8, 16}};
	change.earlier_mbps = 400000;
	change.saturated = 1U << NIC_LINK_DOWNS;
	line_add_nic_change(&line, &change);
	ck_assert_str_eq(line.s,
			 "link up at 200 Gbit/s (2X), was 400 Gbit/s; PCIe at 2.5 GT/s x8 "
			 "instead of 32 GT/s x16; in 60 s, symbol_errors +12; stopped at the "
			 "maximum: link_downs");
}

TEST_RANGE(any_bytes_give_short_and_printable_words, 0, 4)
{
	struct nic_change change;
	struct line line = {0};

	memset(&change, 0x55 * _i, sizeof(change));
	line_add_nic_change(&line, &change);
	ck_assert_uint_le(line.length, 300);
	line_add_nic_suggestion(&line, &(struct named_change){"\033[2J\n", &change}, NULL);
	for (const char *at = line.s; *at; at++)
		ck_assert(*at >= ' ' && *at <= '~');
}

TEST(a_rail_is_traced_to_the_kernels_name)
{
	ck_assert_str_eq(nic_name_of_rail("rdmap16s27-rdm").device, "rdmap16s27");
	ck_assert_str_eq(nic_name_of_rail("eth0#1").device, "eth0");
	ck_assert_str_eq(nic_name_of_rail("mlx4_0:2").device, "mlx4_0");
	ck_assert_uint_eq(nic_name_of_rail("mlx4_0:2").port, 2);
	ck_assert_str_eq(nic_name_of_rail("x/../../y").device, "");
	ck_assert_str_eq(nic_name_of_rail("..").device, "");
}

TEST(a_span_has_two_readings_of_each_nic)
{
	struct nic_span spans[] = {{.rail = "lo#1"}, {.rail = "no-such-nic"}};

	nic_spans_begin(spans, COUNT_OF(spans));
	nic_spans_end(spans, COUNT_OF(spans));
	ck_assert_int_eq(spans[0].change.link.state, NIC_UP);
	ck_assert_int_eq(nic_judge(&spans[0].change, NULL).cause, NIC_CAUSE_NONE);
	ck_assert_int_eq(nic_judge(&spans[1].change, NULL).cause, NIC_CAUSE_UNKNOWN);
}

/* The driver of an interface that only this file has. */

#define DESCRIBED "described0"
enum { DESCRIBED_INDEX = 77 };

static const char statistics[][ETH_GSTRING_LEN] = {"rx_packets", "rx_pause_ctrl_phy",
						   "rx_corrected_bits_phy"};
static uint32_t queues_added; /* between the count and the list */

static int answer_ethtool(void *command)
{
	struct ethtool_drvinfo *info = command;
	struct ethtool_gstrings *names = command;
	struct ethtool_stats *numbers = command;

	if (info->cmd == ETHTOOL_GDRVINFO) {
		info->n_stats = COUNT_OF(statistics);
	} else if (names->cmd == ETHTOOL_GSTRINGS && names->string_set == ETH_SS_STATS) {
		names->len = COUNT_OF(statistics) + queues_added;
		memcpy(names->data, statistics, sizeof(statistics));
	} else {
		ck_assert_uint_eq(numbers->cmd, ETHTOOL_GSTATS);
		numbers->n_stats = COUNT_OF(statistics) + queues_added;
		for (unsigned i = 0; i < COUNT_OF(statistics); i++)
			numbers->data[i] = 100 + i;
	}
	return 0;
}

int ioctl(int fd, unsigned long request, ...)
{
	int (*real)(int, unsigned long, ...) = dlsym(RTLD_NEXT, "ioctl");
	va_list arguments;

	va_start(arguments, request);

	struct ifreq *about = va_arg(arguments, void *);

	va_end(arguments);
	if ((request != SIOCETHTOOL && request != SIOCGIFINDEX) ||
	    strcmp(about->ifr_name, DESCRIBED) != 0)
		return real(fd, request, about);
	if (request == SIOCETHTOOL)
		return answer_ethtool(about->ifr_data);
	about->ifr_ifindex = DESCRIBED_INDEX;
	return 0;
}

TEST(a_drivers_statistics_are_found_by_name)
{
	struct source_values read = {0};

	ethtool_read(DESCRIBED, DESCRIBED_INDEX, &read);
	ck_assert_int_eq(__builtin_popcountll(read.found), 2);
	ck_assert_uint_eq(read.values[source_named("rx_pause_ctrl_phy")], 101);
	ck_assert_uint_eq(read.values[source_named("rx_corrected_bits_phy")], 102);
}

TEST(statistics_of_a_namesake_or_of_a_changing_list_are_not_taken)
{
	struct source_values read = {0};

	ethtool_read(DESCRIBED, DESCRIBED_INDEX + 1, &read);
	queues_added = 1;
	ethtool_read(DESCRIBED, DESCRIBED_INDEX, &read);
	ck_assert_uint_eq(read.found, 0);
}
