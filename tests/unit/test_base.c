#include "plugin/util/clock.h"
#include "plugin/util/name_filter.h"
#include "plugin/util/parse.h"
#include "plugin/util/pool.h"
#include "tests/support/suite.h"

TEST(a_pool_stops_at_its_limit_and_finds_only_what_is_in_use)
{
	struct pool pool;
	void *objects[64];

	pool_init(&pool, 24, 64);
	for (int i = 0; i < 64; i++)
		objects[i] = pool_get(&pool);
	ck_assert_ptr_null(pool_get(&pool));

	struct pool_tag before = *pool_tag(objects[40]);

	ck_assert_ptr_eq(pool_at(&pool, before.index), objects[40]);
	pool_put(&pool, objects[40]);
	ck_assert_ptr_null(pool_at(&pool, before.index));
	ck_assert_ptr_null(pool_at(&pool, 64));
	ck_assert_ptr_eq(pool_get(&pool), objects[40]);
	ck_assert_uint_ne(pool_tag(objects[40])->generation, before.generation);
	pool_destroy(&pool);
}

static const struct {
	const char *text;
	int64_t ns; /* -1 for none */
} durations[] = {
	{"250ms", 250 * NS_PER_MS},
	{"2S", 2 * NS_PER_S},
	{"1.5 m", 90 * NS_PER_S},
	{"7", 7 * NS_PER_S},
	{".5h", 1800 * NS_PER_S},
	{"", -1},
	{"ms", -1},
	{"-1s", -1},
	{"1,5s", -1},
	{"1e3", -1},
	{"2 days", -1},
	{"99999999999999h", -1},
};

TEST_EACH(durations_read_as_people_type_them, durations)
{
	int64_t ns = -1;

	ck_assert_int_eq(duration_parse(durations[_i].text, &ns), durations[_i].ns >= 0);
	ck_assert_int_eq(ns, durations[_i].ns);
}

static const struct {
	const char *filter, *name;
	bool passes;
} filters[] = {
	{NULL, "eth0", true},
	{" ", "eth0", true},
	{"eth", "eth10", true},
	{"ib,en", "eth0", false},
	{"=eth1", "eth10", false},
	{"=eth0, eth1", "eth1", true},
	{"^docker,lo", "docker0", false},
	{"^docker,lo", "eth0", true},
	{"^=eth1", "eth10", true},
	{"=mlx5_0:1,mlx5_1:1", "mlx5_1", true},
};

static const struct {
	const char *filter, *name;
	unsigned port;
	bool passes;
} port_filters[] = {
	{"mlx5_0:1", "mlx5_0", 1, true},      {"mlx5_0:1", "mlx5_0:2", 2, false},
	{"mlx5_0:2", "mlx5_0", 2, true},      {"mlx5_0:1,mlx5_0:2", "mlx5_0:2", 2, true},
	{"=mlx5_0", "mlx5_0:2", 2, true},     {"=mlx5_1:1", "mlx5_10", 1, false},
	{"mlx5:2", "mlx5_10:2", 2, true},     {"^mlx5_0:2", "mlx5_0", 1, true},
	{"^=mlx5_0:2", "mlx5_0:2", 2, false}, {"mlx5_0::3:1", "mlx5_0", 1, true},
	{"mlx5_0:2:1", "mlx5_0", 1, false},   {"mlx5_0:-1", "mlx5_0", 1, true},
	{"mlx5_0:", "mlx5_0", 1, true},
};

TEST_EACH(name_filters_tell_ports_apart, port_filters)
{
	ck_assert_int_eq(name_filter_passes_port(port_filters[_i].filter, port_filters[_i].name,
						 port_filters[_i].port),
			 port_filters[_i].passes);
}

TEST_EACH(name_filters_follow_nccl, filters)
{
	ck_assert_int_eq(name_filter_passes(filters[_i].filter, filters[_i].name),
			 filters[_i].passes);
}
