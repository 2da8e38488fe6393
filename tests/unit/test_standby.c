/* Which NICs each device borrows, on described hosts. machine.h explains the drawings. */
#include <stdio.h>
#include <stdlib.h>

#include "plugin/topology/merge.h"
#include "tests/support/suite.h"
#include "tests/unit/machine.h"

#define TWO_SOCKETS(socket) "[" socket "][" socket "]"
#define P5		    TWO_SOCKETS("(EnnnnG)|(EnnnnG)|(EnnnnG)|(EnnnnG)")
#define P5EN		    TWO_SOCKETS("(EnnnnGG)|(EnnnnGG)")
#define P6_B200		    TWO_SOCKETS("(EEnnGG)|(EEnnGG)")
#define P4D		    TWO_SOCKETS("EnGG|EnGG")
#define ONE_EACH	    TWO_SOCKETS("(Gn)|(Gn)|(Gn)|(Gn)")

#define ONE_RAIL_EACH  "0@0 1@1 2@2 3@3 4@4 5@5 6@6 7@7"
#define WITHIN_SOCKETS "1,2,3 2,3,0 3,0,1 0,1,2 5,6,7 6,7,4 7,4,5 4,5,6"

static const struct host_case {
	const char *what, *drawing, *devices, *standbys;
} hosts[] = {
	{"P5", P5,
	 "0+1+2+3@0 4+5+6+7@1 8+9+10+11@2 12+13+14+15@3 16+17+18+19@4 20+21+22+23@5 "
	 "24+25+26+27@6 28+29+30+31@7",
	 "4,9,14 8,13,2 12,1,6 0,5,10 20,25,30 24,29,18 28,17,22 16,21,26"},
	{"P5en", P5EN, "0+1@0 2+3@1 4+5@2 6+7@3 8+9@4 10+11@5 12+13@6 14+15@7",
	 "2,3,4 0,1,6 6,7,0 4,5,2 10,11,12 8,9,14 14,15,8 12,13,10"},
	{"P6-B200", P6_B200, ONE_RAIL_EACH, "1,2,3 0,3,2 3,0,1 2,1,0 5,6,7 4,7,6 7,4,5 6,5,4"},
	{"P4d", P4D, "0@0 1@2 2@4 3@6", "1,2,3 0,3,2 3,0,1 2,1,0"},
	{"a NIC for each GPU", ONE_EACH, ONE_RAIL_EACH, WITHIN_SOCKETS},
	{"one of them is down", "[(Gn)|(Gx)|(Gn)|(Gn)][(Gn)|(Gn)|(Gn)|(Gn)]", ONE_RAIL_EACH,
	 WITHIN_SOCKETS},
	{"switch, root complex, socket", "[(Gn)][(Gn)|(Gn)(GGnn)]", "0@0 1@1 2@2 3@3 4@4",
	 "1,2,3 2,4,3 3,4,1 4,2,1 3,2,1"},
	{"no PCI at all", "[rrrrr]", "0 1 2 3 4", "1,2,3 2,3,4 3,4,0 4,0,1 0,1,2"},
	{"different devices first", "[(Gnnn)(Gnnn)(Gnnn)]", "0+1+2@0 3+4+5@1 6+7+8@2",
	 "3,7,5 6,1,8 0,4,2"},
	{"one device", "[(Gnn)]", "0+1@0", "-"},
	{"a storage NIC", "[n(Gn)][(Gn)]", "1@0 2@1 0", "2 1 1,2"},
	{"a management NIC on the switch", "[(Gnm)(Gn)]", "0@0 2@1 1", "2 0 0,2"},
	{"nothing but a management NIC", "[(Gnm)]", "0@0 1", "1 0"},
	{"a slow NIC, and no GPU", "[nmn]", "0 1 2", "2 0,2 0"},
	{"a GPU's own link is slow", "[(Gn)(Gm)(Gn)]", "0@0 1@1 2@2", "1,2 2,0 0,1"},
	{"two link layers", "[(Gn)(Ge)(Gn)e]", "0@0 1@1 2@2 3", "2 3 0 1"},
};

TEST_EACH(a_device_borrows_the_nearest_nics_evenly, hosts)
{
	const struct host_case *host = &hosts[_i];

	clearenv();

	const struct catalog *catalog = machine_with_devices(host->drawing);

	ck_assert_str_eq(machine_devices(catalog), host->devices);
	ck_assert_msg(strcmp(machine_standbys(catalog), host->standbys) == 0, "%s: %s, not %s",
		      host->what, machine_standbys(catalog), host->standbys);
}

TEST(like_hosts_choose_alike_whatever_their_names_and_storage_nics)
{
	clearenv();

	struct catalog *catalog =
		machine_describe("[(Gn)|(Gn)|(Gn)|(Gn)][(Gn)|(Gn)|(Gn)|(Gn)n]", "verbs");

	for (int i = 0; i < 9; i++)
		snprintf(catalog->found.nics[i].name, sizeof(catalog->found.nics[i].name),
			 "mlx5_%d", (4 * i + 5) % 9);
	machine_form_devices(catalog);
	ck_assert_str_eq(machine_standbys(catalog), WITHIN_SOCKETS " 7,4,5");
}

TEST(named_rails_are_lent_by_their_place_and_never_to_a_device_that_has_them)
{
	clearenv();
	setenv("RAILSCOPE_RAILS", "nic0;nic2;nic1;nic3,nic0", 1);
	ck_assert_str_eq(machine_standbys(machine_with_devices("[(GGnn)][(GGnn)(Gn)]")),
			 "1,2,3 3,1,0 0,2,3 2,1");
}

TEST(the_setting_takes_the_standbys_away_and_changes_nothing_that_nccl_sees)
{
	clearenv();

	struct device with = machine_with_devices("[(Gn)(Gw)]")->devices[0];
	uint64_t guid = device_guid(&with);

	ck_assert_uint_eq(with.standby_count, 1);
	ck_assert_uint_eq(device_speed_mbps(&with), NIC_MBPS);
	ck_assert_ptr_eq(device_anchor(&with), with.rails);
	setenv("RAILSCOPE_STANDBY", "off", 1);

	struct merges merges = {.catalog = machine_with_devices("[(Gn)(Gw)(Gn)]")};

	merges_restore(&merges);
	merges_make(&merges, (int[]){0, 1}, 2);
	ck_assert_str_eq(machine_standbys(merges.catalog), "- - - -");
	ck_assert_str_eq(merges.catalog->devices[0].name, with.name);
	ck_assert_uint_eq(device_guid(merges.catalog->devices), guid);
}

static const struct {
	struct gpu_abilities gpu;
	const char *unfit;
} oddities[] = {
	{{.no_direct = "no", .no_dmabuf = "no"}, NULL},
	{{.no_dmabuf = "no"}, NULL},
	{{.needs_dmabuf = true}, NULL},
	{{0}, "no GID"},
};

TEST_EACH(a_nic_that_can_do_less_than_the_device_is_not_borrowed, oddities)
{
	clearenv();

	struct catalog *catalog = machine_describe("[(Gn)(Gn)(Gn)]", "verbs");

	catalog->found.nics[1].gpu = oddities[_i].gpu;
	catalog->found.nics[1].unfit = oddities[_i].unfit;
	machine_form_devices(catalog);
	ck_assert_str_eq(machine_standbys(catalog), "2 0,2 0");
}

TEST(a_merged_device_borrows_from_outside_and_a_lone_one_keeps_its_standbys)
{
	clearenv();

	struct merges merges = {.catalog = machine_with_devices("[(GGnn)][(GGnn)(Gn)]")};

	merges_restore(&merges);
	ck_assert_int_eq(merges_make(&merges, (int[]){3, 2}, 2), 5);
	ck_assert_int_eq(merges_make(&merges, (int[]){4}, 1), 6);
	ck_assert_str_eq(machine_standbys(merges.catalog),
			 "1,4,2 0,3,2 3,4,0 2,4,1 2,3,0 4,1,0 2,3,0");
}

TEST(the_rails_of_a_parted_device_stand_by_for_each_other)
{
	clearenv();
	setenv("NCCL_NET_FORCE_MERGE", "nic1,nic2", 1);

	struct merges merges = {.catalog = machine_with_devices("[(Gnn)][(Gn)]"), .abi = 9};

	merges_restore(&merges);
	ck_assert_str_eq(machine_devices(merges.catalog), "0@0 2@1 1@0");
	ck_assert_str_eq(machine_standbys(merges.catalog), "1,2 0,1 0,2");
}

TEST(a_standby_that_no_device_owns_comes_last_through_parting_and_merging)
{
	clearenv();
	setenv("RAILSCOPE_RAILS", "nic0,nic1,nic2", 1);
	setenv("NCCL_NET_FORCE_MERGE", "nic1,nic2", 1);

	struct merges merges = {.catalog = machine_with_devices("[(Gnnn)m]"), .abi = 9};

	device_add_standby(merges.catalog->devices,
			   &(struct rail_spec){.nic = &merges.catalog->found.nics[3]});
	merges_restore(&merges);
	ck_assert_int_eq(merges_make(&merges, (int[]){1, 2}, 2), 3);
	ck_assert_str_eq(machine_standbys(merges.catalog), "1,2,3 2,0,3 0,1,3 0,3");
}

static const struct {
	const char *drawing, *rails;
	enum protection protection;
} protections[] = {
	{"[nn]", "nic0;nic1", PROTECTION_PROTECTED},
	{"[nn]", "nic0,nic1", PROTECTION_PROTECTED},
	{"[nn]", "nic0,nic0", PROTECTION_UNPROTECTED},
	{"[nx]", "nic0;nic1", PROTECTION_UNPROTECTED},
	{"[xnn]", "nic0,nic1;nic2", PROTECTION_PROTECTED},
	{"[xnn]", "nic0;nic1;nic2", PROTECTION_BORROWING},
};

TEST_EACH(a_device_is_protected_by_two_nics_that_work, protections)
{
	clearenv();
	setenv("RAILSCOPE_RAILS", protections[_i].rails, 1);
	ck_assert_int_eq(device_protection(machine_with_devices(protections[_i].drawing)->devices),
			 protections[_i].protection);
}
