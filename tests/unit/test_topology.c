/* Devices on described hosts, through the real hwloc. machine.h explains the drawings. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin/topology/merge.h"
#include "tests/support/suite.h"
#include "tests/unit/machine.h"

#define EIGHT_WITH_32 "[V(GGnnnnnnnn)(GGnnnnnnnn)SS][(GGnnnnnnnn)(GGnnnnnnnn)]"
#define FOUR_RAILS_EACH \
	"0+1+2+3@0 4+5+6+7@1 8+9+10+11@2 12+13+14+15@3 16+17+18+19@4 20+21+22+23@5 " \
	"24+25+26+27@6 28+29+30+31@7"
#define ONE_RAIL_EACH "0@0 1@1 2@2 3@3 4@4 5@5 6@6 7@7"

static const struct host_case {
	const char *what, *drawing, *devices;
} hosts[] = {
	{"8 GPUs, 32 NICs", EIGHT_WITH_32, FOUR_RAILS_EACH},
	{"8 GPUs, 8 NICs", "[(Gn)(Gn)(nG)(nG)][(Gn)(Gn)(nG)(nG)]", ONE_RAIL_EACH},
	{"8 GPUs, 8 NICs, in pairs", "[(GGnn)(nGnG)][(nnGG)(GnnG)]", ONE_RAIL_EACH},
	{"8 GPUs, 8 NICs, two tiers", "[((Gn)(Gn))((Gn)(Gn))][((Gn)(Gn))((Gn)(Gn))]",
	 ONE_RAIL_EACH},
	{"8 GPUs, 1 NIC", "[(GG)(GG)][(GGn)(GG)]", "0@4"},
	{"8 GPUs, 1 NIC on a root port", "[(GGGG)][(GGGG)n]", "0@4"},
	{"fewer NICs than GPUs", "[(GGGGnn)]", "0@0 1@2"},
	{"uneven switches", "[(Gnnn)(Gn)][(G)(Gnn)]", "0+1+2@0 3@1 4+5@3"},
	{"an uneven share", "[(GGGnnnnnnn)]", "0+1+2@0 3+4@1 5+6@2"},
	{"one of many NICs is down", "[(GGnxnnnnnn)(Gnn)]", "0+2+3+4@0 5+6+7@1 8+9@2"},
	{"a GPU's only NIC is down", "[(Gn)(Gx)][(Gn)(Gn)]", "0@0 1@1 2@2 3@3"},
	{"one of a pair is down", "[(GGxn)]", "0@0 1@1"},
	{"a dead NIC, and storage NICs", "[nn(Gn)(Gx)]", "2@0 3@1 0 1"},
	{"a dead NIC beside a slow one", "[(Gmn)(Gmx)]", "1@0 3@1 0 2"},
	{"a dead NIC and a spare", "[(Gn)(Gxx)]", "0@0 1@1"},
	{"a dead NIC with an uncabled port", "[(Gnq)(Gxq)]", "0@0 2@1"},
	{"a dead second port", "[(GGnp)(GGnq)]", "0@0 1@1 2@2 3@3"},
	{"three of eight are down", "[(Gx)(Gx)(Gn)(Gn)][(Gn)(Gn)(Gn)(Gx)]", ONE_RAIL_EACH},
	{"an uncabled second port", "[(GGnq)]", "0@0"},
	{"a spare NIC", "[(Gxn)(Gn)]", "1@0 2@1"},
	{"an uncabled storage NIC", "[nx(Gn)]", "2@0 0"},
	{"every other NIC is uncabled", "[(GGnx)(GGnx)]", "0@0 2@2"},
	{"only a root port's NIC is cabled", "[(Gx)n]", "1@0"},
	{"only a RoCE NIC is cabled", "[(Gx)(Ge)]", "1@1"},
	{"a NIC is down, and there is no GPU", "[nx]", "0"},
	{"storage NICs", "[np(Gn)(Gn)][n(Gn)]", "2@0 3@1 5@2 0 1 4"},
	{"a management NIC", "[(mGnn)]", "1+2@0 0"},
	{"a GPU with no NIC on its switch", "[(Gn)(G)nn]", "0@0 1+2@1"},
	{"two ports a card", "[(GGnpnp)]", "0+1@0 2+3@1"},
	{"more NICs than a device holds", "[(Gnnnnnnnnn)]", "0+1+2+3+4@0 5+6+7+8@0"},
	{"as many as it holds", "[(Gnnnnnnnn)]", "0+1+2+3+4+5+6+7@0"},
	{"a flat virtual machine", "[GGnnnn]", "0+1@0 2+3@1"},
	{"NICs on the other socket", "[G][nn]", "0+1@0"},
	{"no GPU", "[(VSnn)][n]", "0 1 2"},
	{"no PCI at all", "[rrr]", "0 1 2"},
	{"PCI for some", "[r(Gnn)]", "1+2@0 0"},
};

static struct line warning, note; /* the last of each level */

static void keep_message(int level, unsigned long subsystems, const char *file, int line,
			 const char *format, ...)
{
	va_list arguments;

	(void)subsystems, (void)file, (void)line;
	va_start(arguments, format);
	vsnprintf(level == NCCL_LOG_WARN ? warning.s : note.s, sizeof(warning.s), format,
		  arguments);
	va_end(arguments);
}

static void start(void)
{
	clearenv();
	log_use(keep_message);
}

TEST_EACH(nics_go_with_their_gpu, hosts)
{
	start();

	const char *devices = machine_devices(machine_with_devices(hosts[_i].drawing));

	ck_assert_str_eq(warning.s, "");
	ck_assert_msg(strcmp(devices, hosts[_i].devices) == 0, "%s: %s, not %s", hosts[_i].what,
		      devices, hosts[_i].devices);
}

/* Stepping by a number that shares no factor with 32 gives each name once. */
TEST_RANGE(hosts_agree_whatever_their_nics_are_called, 1, 4)
{
	start();

	struct catalog *catalog = machine_describe(EIGHT_WITH_32, "efa");
	struct nic *nics = catalog->found.nics;

	for (int i = 0; i < 32; i++)
		snprintf(nics[i].name, sizeof(nics[i].name), "mlx5_%d",
			 (i * (10 * _i + 1) + 7) % 32);
	machine_form_devices(catalog);
	ck_assert_str_eq(machine_devices(catalog), FOUR_RAILS_EACH);
}

TEST(the_order_in_which_nics_are_listed_does_not_matter)
{
	start();

	const struct nic *nics = machine_describe("[n(Gnn)][(Gnn)]", "efa")->found.nics;
	struct placement list[] = {
		{.nic = &nics[4]}, {.nic = &nics[0]}, {.nic = &nics[2]},
		{.nic = &nics[3]}, {.nic = &nics[1]},
	};

	topology_place(list, 5);
	for (unsigned i = 0; i < 5; i++) {
		ck_assert_ptr_eq(list[i].nic, &nics[(i + 1) % 5]);
		ck_assert_int_eq(list[i].joins, i % 2);
	}
}

static void break_hwloc(void)
{
	FILE *xml = fopen(getenv("HWLOC_XMLFILE"), "we");

	fputs("<?xml version=\"1.0\"?>\n<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n"
	      "<topology version=\"2.0\"><object type=\"Nonsense\"/></topology>\n",
	      xml);
	fclose(xml);
}

TEST(when_hwloc_fails_each_nic_stands_alone_in_the_order_of_the_tree)
{
	start();

	struct catalog *catalog = machine_describe("[(Gnn)(Gnn)]", "efa");

	COPY_TEXT(catalog->found.nics[0].name, "nic9");
	break_hwloc();
	machine_form_devices(catalog);
	ck_assert_str_eq(machine_devices(catalog), "0 1 2 3");
	ck_assert_ptr_nonnull(strstr(warning.s, "RAILSCOPE_RAILS"));
}

TEST_RANGE(hwloc_is_left_alone_without_rdma_nics_on_pci, 0, 2)
{
	start();

	struct catalog *catalog =
		_i ? machine_describe("[(Gn)(Gn)]", "tcp") : machine_describe("[Grr]", "efa");

	break_hwloc();
	machine_form_devices(catalog);
	ck_assert_str_eq(machine_devices(catalog), _i ? "0+1" : "0 1");
	ck_assert_str_eq(warning.s, "");
}

/* Whatever this host has, it has nothing at these addresses. */
TEST(the_real_tree_loads_and_nics_that_it_lacks_stand_alone)
{
	start();

	struct catalog *catalog = machine_describe("[(Gnn)]", "efa");

	catalog->found.nics[0].pci_path = "/sys/devices/pcifffe:00/fffe:00:01.0";
	catalog->found.nics[1].pci_path = "/sys/devices/pcifffe:00/fffe:00:02.0";
	unsetenv("HWLOC_XMLFILE");
	machine_form_devices(catalog);
	ck_assert_str_eq(machine_devices(catalog), "0 1");
	ck_assert_str_eq(warning.s, "");
}

TEST(nccls_filter_comes_before_the_sharing_out)
{
	start();
	setenv("NCCL_IB_HCA", "^=nic0,nic1", 1);

	struct catalog *catalog = machine_with_devices("[(GGnnnn)]");

	ck_assert_str_eq(machine_devices(catalog), "2@0 3@1");
	ck_assert_str_eq(catalog_why_unused(catalog, catalog->found.nics),
			 "NCCL_IB_HCA leaves it out");
}

TEST(named_rails_keep_their_order_and_learn_their_gpu)
{
	start();
	setenv("RAILSCOPE_RAILS", "nic3,nic2;nic0;nic1", 1);
	ck_assert_str_eq(machine_devices(machine_with_devices("[(Gnn)(Gnn)]")), "3+2@1 0@0 1@0");
}

TEST(nics_beyond_the_last_device_are_left_out_with_a_reason)
{
	char drawing[DEVICES_MAX + 4] = "[";

	start();
	memset(drawing + 1, 'r', DEVICES_MAX + 1);
	drawing[DEVICES_MAX + 2] = ']';

	struct catalog *catalog = machine_with_devices(drawing);

	ck_assert_uint_eq(catalog->device_count, DEVICES_MAX);
	ck_assert_ptr_nonnull(
		strstr(catalog_why_unused(catalog, &catalog->found.nics[DEVICES_MAX]), "too many"));
}

TEST(a_device_has_the_speed_of_all_its_rails_and_the_path_of_the_widest)
{
	start();

	const struct catalog *catalog = machine_with_devices("[(Gnwn)(Gnp)(Gwn)]");
	const struct device *devices = catalog->devices;

	ck_assert_ptr_eq(device_anchor(&devices[0])->nic, &catalog->found.nics[1]);
	ck_assert_uint_eq(device_speed_mbps(&devices[0]), 3UL * NIC_MBPS);
	ck_assert_uint_eq(device_false_limit_mbps(&devices[0]), 2UL * NIC_LINK_MBPS);
	/* One card's link is a true limit, and the third device's link is wide enough. */
	ck_assert_uint_eq(device_false_limit_mbps(&devices[1]), 0);
	ck_assert_uint_eq(device_false_limit_mbps(&devices[2]), 0);
}

TEST(nccl_keeps_the_speed_that_it_was_first_told)
{
	start();

	struct merges merges = {.catalog = machine_with_devices("[(GGxn)]")};

	merges_restore(&merges);
	merges.catalog->found.nics[0].speed_mbps = SLOW_NIC_MBPS;
	ck_assert_int_eq(merges_make(&merges, (int[]){0, 1}, 2), 2);
	ck_assert_uint_eq(device_speed_mbps(&merges.catalog->devices[0]), NIC_MBPS);
	ck_assert_uint_eq(device_speed_mbps(&merges.catalog->devices[2]), 2UL * NIC_MBPS);
}

TEST(ip_interfaces_are_placed_by_the_fastest_that_is_on_pci)
{
	start();

	struct catalog *catalog = machine_describe("[rmn]", "tcp");

	machine_form_devices(catalog);
	ck_assert_ptr_eq(device_anchor(catalog->devices)->nic, &catalog->found.nics[2]);
}

TEST(guids_are_distinct_and_outlast_a_restart_with_fewer_devices)
{
	start();

	const struct catalog *catalog = machine_with_devices(EIGHT_WITH_32);
	uint64_t last = device_guid(&catalog->devices[7]);

	for (unsigned i = 0; i < 8; i++) {
		for (unsigned j = 0; j < i; j++)
			ck_assert_uint_ne(device_guid(&catalog->devices[i]),
					  device_guid(&catalog->devices[j]));
	}
	setenv("RAILSCOPE_RAILS", "nic28,nic29,nic30,nic31", 1);
	ck_assert_uint_eq(device_guid(machine_with_devices(EIGHT_WITH_32)->devices), last);
}

TEST(tcp_has_more_latency_than_infiniband)
{
	start();
	ck_assert_float_eq(device_latency_us(machine_with_devices("[r]")->devices), 0);

	struct catalog *catalog = machine_describe("[r]", "tcp");

	machine_form_devices(catalog);
	ck_assert_float_eq(device_latency_us(catalog->devices), 20);
}

TEST(groups_merge_up_to_eight_rails_and_a_refusal_says_why)
{
	start();

	struct merges merges = {.catalog = machine_with_devices("[(Gnnnn)(Gnnnn)(Gnnnnn)r]")};

	merges_restore(&merges);
	ck_assert_int_eq(merges_make(&merges, (int[]){0, 2}, 2), -1);
	ck_assert_ptr_nonnull(strstr(note.s, "they have 9 rails"));
	ck_assert_int_eq(merges_make(&merges, (int[]){0, 3}, 2), -1);
	ck_assert_ptr_nonnull(strstr(note.s, "nic13 has no PCI path"));
	ck_assert_int_eq(merges_make(&merges, (int[]){1, 0}, 2), 4);
	ck_assert_str_eq(machine_devices(merges.catalog),
			 "0+1+2+3@0 4+5+6+7@1 8+9+10+11+12@2 13 0+1+2+3+4+5+6+7@0");
	ck_assert_str_eq(warning.s, "");
}
