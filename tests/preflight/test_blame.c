/* Who is at fault, and how badly. */
#include "tests/preflight/described.h"

static const int sizes[] = {2, 3, 9, 64};

TEST_EACH(a_sound_cluster_has_no_finding, sizes)
{
	describe(sizes[_i], 4);
	give_each_rail_a_device();
	ASSERT_VERDICT("", "");
	ck_assert(!judge(SEVERITY_DEGRADED)->fails);
}

TEST_EACH(a_link_that_is_down_is_blamed_and_not_those_who_cannot_reach_it, sizes)
{
	describe(sizes[_i], 2);
	unplug(1, 1);
	ASSERT_VERDICT("degraded no_path n02 rail1", "n02");

	const struct verdict *verdict = judge(SEVERITY_DEGRADED);

	ASSERT_HAS(verdict->findings.list->message.s, "its link is down");
	ck_assert_str_eq(verdict->exclusions[1].reason, "railscope: rail1 has no link");
	ck_assert_int_ne(verdict->findings.list->there.member->rank, 1);
	ck_assert_str_eq(verdict->findings.list->there.rail, "rail1");
}

TEST_EACH(a_link_that_is_down_on_every_node_is_found_and_drains_none, sizes)
{
	describe(sizes[_i], 2);
	for (int rank = 0; rank < cluster.size; rank++)
		unplug(rank, 1);
	ASSERT_VERDICT("degraded no_path all rail1", "");
	ck_assert(judge(SEVERITY_DEGRADED)->fails);
}

TEST(the_last_node_with_a_link_is_not_blamed)
{
	describe(3, 2);
	unplug(0, 1);
	unplug(2, 1);
	ASSERT_VERDICT("degraded no_path n01,n03 rail1", "n[01,03]");
}

TEST(a_link_that_is_lost_during_the_check_is_found)
{
	describe(3, 2);
	cluster.members[2].records[0].link_is_down = true;
	ASSERT_VERDICT("degraded no_path n03 rail0", "n03");
}

TEST(a_silent_rail_needs_a_witness_to_be_excluded)
{
	describe(2, 2);
	wire_at(1, 1)->is_silent = true;
	ASSERT_VERDICT("degraded no_path all rail1", "");
}

TEST(a_silent_rail_is_excluded_where_its_like_works)
{
	describe(64, 8);
	wire_at(40, 5)->is_silent = true;
	ASSERT_VERDICT("degraded no_path n41 rail5", "n41");
}

TEST(a_node_that_reaches_nobody_is_fatal)
{
	describe(4, 2);
	wire_at(2, 0)->is_silent = wire_at(2, 1)->is_silent = true;
	ASSERT_VERDICT("fatal no_path n03", "n03");
	ck_assert_str_eq(judge(SEVERITY_FATAL)->exclusions[2].reason, "railscope: reaches no node");
}

TEST(a_dead_nic_is_fatal_only_if_no_standby_can_take_over)
{
	describe(4, 4);
	give_each_rail_a_device();
	unplug(1, 2);
	ASSERT_VERDICT("degraded no_path n02 rail2", "n02");
	ck_assert(!judge(SEVERITY_FATAL)->fails);
	ck_assert_str_eq(judge(SEVERITY_FATAL)->excluded_hosts, "");
	cluster.members[1].profile.standby_count = 0;
	ASSERT_VERDICT("fatal no_path n02 rail2", "n02");
	ck_assert_str_eq(judge(SEVERITY_FATAL)->excluded_hosts, "n02");
}

TEST(faults_that_are_each_survivable_may_cut_two_nodes_apart)
{
	describe(5, 2);
	unplug(1, 0);
	unplug(3, 1);
	ASSERT_HAS(findings_of(judge(SEVERITY_FATAL)), "fatal no_path n02,n04;");
	ck_assert(judge(SEVERITY_FATAL)->fails);
	ck_assert_str_eq(judge(SEVERITY_DEGRADED)->excluded_hosts, "n[02,04]");
}

TEST(a_cut_between_two_nodes_names_both_and_excludes_neither)
{
	describe(5, 2);
	examine();
	cut_between(1, 3, 0);
	ASSERT_VERDICT("degraded no_path n02,n04 rail0", "");
}

TEST(a_rail_that_misses_several_nodes_is_the_culprit)
{
	describe(6, 2);
	examine();
	cut_between(1, 3, 0);
	cut_between(1, 4, 0);
	ASSERT_VERDICT("degraded no_path n02 rail0", "n02");
}

TEST(two_nodes_on_a_switch_without_its_uplink_are_no_cable)
{
	describe(4, 2);
	wire_at(2, 1)->segment = wire_at(3, 1)->segment = 9;
	ASSERT_VERDICT("degraded no_path all rail1", "");
}

TEST(a_node_that_lacks_a_rail_is_told_which)
{
	describe(5, 3);
	cluster.members[3].profile.rail_count = 2;
	ASSERT_VERDICT("degraded rail_count n04", "n04");
	ASSERT_HAS(judge(SEVERITY_DEGRADED)->findings.list->message.s, "lacks rail2: switched off");
}

TEST(one_of_two_nodes_is_not_drained_for_the_others_spare_interface)
{
	describe(2, 2);
	add_rail(0, "vpn0", 9);
	ASSERT_VERDICT("degraded rail_count n02", "");
}

TEST(an_interface_that_only_one_of_several_nodes_has_is_harmless)
{
	describe(3, 2);
	add_rail(0, "vpn0", 9);
	ASSERT_VERDICT("harmless unused n01 vpn0", "");
}

static void add_bmc(int rank)
{
	struct wire *wire = add_rail(rank, "usb0", 100 + rank);

	strcpy(wire->profile->address, "169.254.7.1");
	strcpy(wire->profile->subnet, "169.254.7.0/24");
}

TEST_EACH(a_bmcs_interface_is_harmless, sizes)
{
	describe(sizes[_i], 2);
	for (int rank = 0; rank < cluster.size; rank++)
		add_bmc(rank);
	ASSERT_VERDICT("harmless unused all usb0", "");
	ck_assert(!judge(SEVERITY_DEGRADED)->fails);
	ck_assert_str_eq(judge(SEVERITY_DEGRADED)->advice.rails, "rail0,rail1");
}

TEST(a_dead_end_that_was_named_is_a_problem)
{
	describe(3, 2);
	for (int rank = 0; rank < cluster.size; rank++) {
		add_bmc(rank);
		cluster.members[rank].profile.rails_are_named = true;
	}
	ASSERT_VERDICT("degraded no_path all usb0", "");
}

TEST(two_nics_with_one_address_are_no_bmcs)
{
	describe(2, 2);
	for (int rank = 0; rank < cluster.size; rank++) {
		wire_at(rank, 1)->is_silent = true;
		wire_at(rank, 1)->profile->attachment = ATTACHED_BY_BUS;
		strcpy(wire_at(rank, 1)->profile->address, "10.1.0.1");
	}
	ASSERT_VERDICT("degraded no_path all rail1", "");
}

/* `left` leads to the node before, and `right` to the node after. */
static void describe_ring(int nodes, bool has_subnets)
{
	describe(nodes, 0);
	for (int rank = 0; rank < nodes; rank++) {
		add_rail(rank, "left", (rank + nodes - 1) % nodes);
		add_rail(rank, "right", rank);
		for (int rail = 0; rail < 2 && !has_subnets; rail++)
			*wire_at(rank, rail)->profile->subnet = '\0';
	}
}

TEST_RANGE(a_cabled_triangle_beside_a_slow_switch_is_healthy, 0, 2)
{
	describe_ring(3, _i);
	for (int rank = 0; rank < cluster.size; rank++)
		add_rail(rank, "eno1", 99)->sends = GBIT;
	ASSERT_VERDICT("harmless management all eno1", "");
	ck_assert_str_eq(judge(SEVERITY_DEGRADED)->advice.rails, "");
}

TEST_RANGE(a_cabled_ring_is_healthy, 4, 13)
{
	describe_ring(_i, _i % 2);
	ASSERT_VERDICT("harmless cabled all", "");
	ck_assert_str_eq(judge(SEVERITY_DEGRADED)->advice.rails, "");
}

TEST(a_dead_cable_of_a_triangle_names_both_its_ends)
{
	describe_ring(3, true);
	for (int rank = 0; rank < cluster.size; rank++)
		add_slow_standby(rank, "eno1", true);
	wire_at(0, 1)->is_silent = true;
	ASSERT_VERDICT("degraded no_path n01 right; degraded no_path n02 left", "");

	struct end there = judge(SEVERITY_DEGRADED)->findings.list->there;

	ck_assert_str_eq(there.member->host, "n02");
	ck_assert_str_eq(there.rail, "left");
}

TEST(a_standby_that_fails_on_one_node_costs_protection)
{
	describe(4, 1);
	for (int rank = 0; rank < cluster.size; rank++)
		add_slow_standby(rank, "eno1", rank != 2);
	ASSERT_VERDICT("degraded standby n03 eno1", "n03");
}

TEST(a_slow_interface_that_leads_nowhere_is_no_standby)
{
	describe(4, 1);
	for (int rank = 0; rank < cluster.size; rank++)
		add_slow_standby(rank, "usb0", false);
	ASSERT_VERDICT("harmless unused all usb0", "");
}

TEST(a_nic_that_fails_only_as_a_standby_is_found)
{
	describe(3, 2);
	give_each_rail_a_device();
	examine();
	for_each_hop (hop, &cluster)
		standby_route_at(&cluster.members[0], hop, 0)->result = PROBE_TIMEOUT;
	ASSERT_VERDICT("degraded standby n01 rail1", "n01");
}

TEST(gpu_memory_is_fatal_for_an_own_rail_and_not_for_a_standby)
{
	describe(3, 2);
	give_each_rail_a_device();
	cluster.members[0].gpu_trials.standbys[0].result = GPU_CORRUPTED;
	cluster.members[1].gpu_trials.rails[1].result = GPU_REFUSED;
	cluster.members[1].gpu_trials.standbys[0].result = GPU_REFUSED;
	cluster.members[2].profile.gpu_access = GPU_ACCESS_INDIRECT;
	ASSERT_VERDICT("fatal gpu n02 rail1; degraded standby n01 rail1; degraded gpu n03",
		       "n[01-03]");
	ck_assert_str_eq(judge(SEVERITY_FATAL)->excluded_hosts, "n02");
}

TEST(a_missing_node_is_excluded_only_if_another_has_reached_rank_0)
{
	describe(3, 1);
	cluster.members[1].presence = cluster.members[2].presence = NODE_MISSING;
	ASSERT_VERDICT("fatal missing n02,n03", "");
	cluster.members[1].presence = NODE_BROKEN;
	ASSERT_VERDICT("fatal init_failed n02; fatal missing n03", "n[02-03]");
}

TEST(a_setting_that_stops_the_plugin_everywhere_drains_no_node)
{
	describe(3, 1);
	for (int rank = 0; rank < cluster.size; rank++)
		cluster.members[rank].presence = NODE_BROKEN;
	ASSERT_VERDICT("fatal init_failed all", "");
}

TEST(the_neighbours_of_a_node_that_is_lost_are_not_blamed_for_their_errors)
{
	describe(4, 1);
	examine();
	cluster.members[2].presence = NODE_LOST;
	strcpy(cluster.members[1].trouble, "a send failed");
	ASSERT_VERDICT("fatal lost n03", "n03");
}
