/* Speed, what the operator expects, and the advice. */
#include "tests/preflight/described.h"
#include "tools/check/standards.h"

static const int sizes[] = {3, 4, 64};

TEST_EACH(a_link_at_55_percent_of_its_neighbours_is_found, sizes)
{
	describe(sizes[_i], 2);
	wire_at(1, 0)->sends = wire_at(1, 0)->receives = 55 * GBIT;
	ASSERT_VERDICT("degraded speed n02 rail0", "n02");
	ASSERT_HAS(judge(SEVERITY_DEGRADED)->findings.list->message.s,
		   "sends at 55.0 Gbit/s; 100 Gbit/s is usual");
}

TEST_EACH(a_rail_that_only_receives_slowly_is_blamed_and_not_its_senders, sizes)
{
	describe(sizes[_i], 2);
	wire_at(2, 1)->receives = 55 * GBIT;
	ASSERT_VERDICT("degraded speed n03 rail1", "n03");
}

TEST(a_slow_link_between_only_two_nodes_is_found_and_excludes_neither)
{
	describe(2, 1);
	wire_at(1, 0)->sends = 55 * GBIT;
	ASSERT_VERDICT("degraded speed all rail0", "");
}

TEST(the_receiver_of_two_slow_senders_is_not_blamed)
{
	describe(3, 3);
	wire_at(0, 1)->sends = wire_at(1, 1)->sends = 30 * GBIT;
	ASSERT_VERDICT("degraded speed n01,n02 rail1", "n[01-02]");
}

TEST(one_slow_route_is_found_only_under_half_the_usual_rate)
{
	describe(5, 1);
	examine();
	route_at(&cluster.members[1], 2, 0)->bytes_per_second = 60 * GBIT;
	ASSERT_VERDICT("", "");
	route_at(&cluster.members[1], 2, 0)->bytes_per_second = 40 * GBIT;
	ASSERT_VERDICT("degraded speed n02 rail0", "");
}

TEST(a_link_at_85_percent_is_no_finding)
{
	describe(4, 2);
	wire_at(1, 0)->sends = 85 * GBIT;
	ASSERT_VERDICT("", "");
}

TEST(only_min_rate_finds_that_every_node_is_slow)
{
	describe(8, 1);
	for (int rank = 0; rank < cluster.size; rank++)
		wire_at(rank, 0)->sends = 50 * GBIT;
	ASSERT_VERDICT("", "");
	cluster.standards.least_rate = 90 * GBIT;
	ASSERT_VERDICT("degraded min_rate all rail0", "");
	ck_assert(judge(SEVERITY_FATAL)->fails);
}

TEST(min_rate_blames_the_slow_end_alone)
{
	describe(4, 1);
	wire_at(3, 0)->receives = 80 * GBIT;
	cluster.standards.least_rate = 90 * GBIT;
	ASSERT_VERDICT("degraded min_rate n04 rail0", "n04");
}

static void expect_rails(const char *text)
{
	ck_assert_ptr_null(option_rails(&(struct option_row){.value = &cluster.standards}, text));
}

TEST(only_expect_rails_finds_that_every_node_lacks_a_rail)
{
	describe(8, 3);
	expect_rails("3");
	ASSERT_VERDICT("", "");
	expect_rails("4");
	ASSERT_VERDICT("degraded rail_count all", "");
	expect_rails("rail[0-3]");
	ASSERT_VERDICT("degraded rail_count all rail3", "");
	ck_assert(judge(SEVERITY_FATAL)->fails);
}

static const char *const four_rails[] = {"4", "rail[0-2],rail3"};

TEST_EACH(an_expected_rail_that_is_dead_fails_any_check_with_one_finding, four_rails)
{
	describe(2, 4);
	unplug(1, 3);
	ck_assert(!judge(SEVERITY_FATAL)->fails);
	expect_rails(four_rails[_i]);
	ASSERT_VERDICT("degraded no_path n02 rail3", "n02");
	ck_assert_str_eq(judge(SEVERITY_FATAL)->excluded_hosts, "n02");
}

TEST(a_management_nic_is_not_among_the_expected_rails)
{
	describe(3, 1);
	for (int rank = 0; rank < cluster.size; rank++)
		add_rail(rank, "eno1", 9)->sends = GBIT;
	expect_rails("2");
	ASSERT_VERDICT("degraded rail_count all; harmless management all eno1", "");
}

static const struct {
	const char *text;
	double bytes_per_second;
} rates[] = {
	{"350Gbit/s", 350 * GBIT},
	{"350 Gb/s", 350 * GBIT},
	{"350gbps", 350 * GBIT},
	{"800M", 1e8},
	{"40GB/s", 40e9},
	{"1.6T", 1600 * GBIT},
	{"350", 0},
	{"350 GiB", 0},
	{"-1G", 0},
	{"G", 0},
	{"1,5G", 0},
	{"nanG", 0},
};

TEST_EACH(a_rate_needs_its_unit, rates)
{
	double rate = 0;
	const char *refusal = option_rate(&(struct option_row){.value = &rate}, rates[_i].text);

	ck_assert_double_eq_tol(rate, rates[_i].bytes_per_second, 1);
	ck_assert_int_eq(!refusal, rate > 0);
}

static const char *advised(void)
{
	return judge(SEVERITY_DEGRADED)->advice.rails;
}

TEST(the_advice_leaves_out_a_management_nic)
{
	describe(3, 2);
	for (int rank = 0; rank < cluster.size; rank++)
		add_rail(rank, "eno1", 9)->sends = GBIT;
	ck_assert_str_eq(advised(), "rail0,rail1");
	ASSERT_HAS(report_of(judge(SEVERITY_DEGRADED), false),
		   "\nexport RAILSCOPE_RAILS='rail0,rail1'\n");
}

TEST(the_advice_takes_no_rail_from_all_nodes_for_the_fault_of_one)
{
	describe(4, 3);
	give_each_rail_a_device();
	unplug(2, 1);
	ck_assert_str_eq(advised(), "rail0;rail1;rail2");
	ck_assert_ptr_null(strstr(report_of(judge(SEVERITY_DEGRADED), false), "export"));
}

TEST(a_name_that_is_on_another_network_at_each_host_is_not_advised)
{
	describe(2, 0);
	add_rail(0, "eth0", 1);
	add_rail(0, "ens1", 2)->profile->mtu = 1500;
	add_rail(1, "eth0", 2)->profile->mtu = 1500;
	add_rail(1, "ens7", 1);
	ASSERT_VERDICT("", "");
	ck_assert_str_eq(advised(), "");
}

TEST(the_advice_names_no_rail_that_a_node_lacks)
{
	describe(3, 2);
	cluster.members[2].profile.rail_count = 1;
	ck_assert_str_eq(advised(), "");
}

TEST(the_advice_takes_away_no_standby)
{
	describe(3, 2);
	for (int rank = 0; rank < cluster.size; rank++)
		add_slow_standby(rank, "eno1", true);
	ck_assert_str_eq(advised(), "");
}

TEST(the_advice_keeps_the_only_way_between_two_nodes)
{
	describe(3, 1);
	for (int rank = 0; rank < cluster.size; rank++)
		add_rail(rank, "eno1", 9)->sends = GBIT;
	examine();
	cut_between(0, 2, 0);
	ck_assert_str_eq(advised(), "");
}

TEST(the_advice_splits_no_device)
{
	describe(2, 9);
	ck_assert_str_eq(advised(), "");
}
