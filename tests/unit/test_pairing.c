#include "plugin/health/health.h"
#include "tests/support/suite.h"

static struct rail_graph choose(struct rail_graph open)
{
	struct rail_graph chosen = {open.local_count, open.remote_count, {0}};

	matching_choose(&open, &chosen);
	return chosen;
}

typedef uint32_t edge_list[DEVICE_RAILS_MAX];

static void expect_edges(struct rail_graph graph, const edge_list edges)
{
	for (unsigned i = 0; i < DEVICE_RAILS_MAX; i++)
		ck_assert_uint_eq(graph.edges[i], edges[i]);
}

TEST(where_every_pair_works_like_positions_pair_up)
{
	expect_edges(choose((struct rail_graph){4, 4, {15, 15, 15, 15}}), (edge_list){1, 2, 4, 8});
}

TEST(crossed_cables_pair_as_they_are_plugged)
{
	expect_edges(choose((struct rail_graph){3, 3, {4, 1, 2}}), (edge_list){4, 1, 2});
}

TEST(a_rail_gives_up_its_like_so_that_another_has_a_partner)
{
	expect_edges(choose((struct rail_graph){2, 2, {3, 1}}), (edge_list){2, 1});
}

TEST(rails_left_over_share_the_others_evenly)
{
	expect_edges(choose((struct rail_graph){4, 2, {3, 3, 3, 3}}), (edge_list){1, 2, 1, 2});
	expect_edges(choose((struct rail_graph){1, 3, {7}}), (edge_list){7});
}

TEST(in_any_graph_each_rail_that_can_be_used_is_and_no_closed_path_is_chosen)
{
	for (uint64_t seed = 1; seed <= 2000; seed++) {
		struct rail_graph open = {
			1 + (unsigned)(seed % 16), 1 + (unsigned)(seed / 16 % 16), {0}};
		uint32_t reachable = 0, used = 0;

		for (unsigned i = 0; i < open.local_count; i++) {
			uint64_t bits = scramble(seed * 16 + i);

			open.edges[i] =
				(uint32_t)(bits & bits >> 16) & ((1U << open.remote_count) - 1);
		}

		struct rail_graph chosen = choose(open);

		for (unsigned i = 0; i < open.local_count; i++) {
			ck_assert(!(chosen.edges[i] & ~open.edges[i]));
			ck_assert(!chosen.edges[i] == !open.edges[i]);
			reachable |= open.edges[i];
			used |= chosen.edges[i];
		}
		ck_assert_uint_eq(used, reachable);
	}
}
