#include <stdlib.h>

#include "plugin/health/health.h"
#include "plugin/protocol/protocol.h"
#include "tests/support/suite.h"

/* Each end has its own rail and one standby. */
static struct worker worker;
static struct peer *peer;
static struct path *own, *mixed, *standby;

static void begin(void)
{
	static const struct device device = {.rail_count = 1, .standby_count = 1};

	worker = (struct worker){.now = NS_PER_S, .rail_count = 2, .device = &device};
	worker.rails[1] = (struct rail){.index = 1, .role = ROLE_STANDBY};
	list_init(&worker.changed);
	peer = calloc(1, sizeof(*peer) + 4 * sizeof(struct path));
	*peer = (struct peer){
		.worker = &worker, .rail_count = 2, .standby_count = 1, .path_count = 4};
	list_init(&peer->changed);
	list_init(&peer->channel.packets);
	for (uint8_t i = 0; i < 4; i++)
		peer->paths[i] = (struct path){peer, &worker.rails[i / 2], .remote = i % 2};
	own = peer_path(peer, 0, 0);
	mixed = peer_path(peer, 1, 0);
	standby = peer_path(peer, 1, 1);
	own->health.state = standby->health.state = HEALTH_ACTIVE;
	carriers_choose(peer);
}

static void expect_carriers(const struct path *first, const struct path *second)
{
	carriers_choose(peer);
	ck_assert_ptr_eq(peer->carriers, first);
	ck_assert_ptr_eq(peer->carriers->next_carrier, second);
	ck_assert_int_eq(standby->in_reserve, first != standby && second != standby);
}

TEST(data_takes_the_first_tier_that_works)
{
	begin();
	expect_carriers(own, NULL);
	own->health.state = HEALTH_DOUBTED;
	expect_carriers(standby, NULL);
	mixed->health.state = HEALTH_ACTIVE;
	expect_carriers(mixed, NULL);
}

TEST_RANGE(an_own_path_that_only_answers_probes_shares_with_the_standbys, 0, 3)
{
	begin();
	own->health.slow = _i == 0;
	own->health.refused_epochs = _i == 1;
	peer->targets[0].missing = _i == 2;
	expect_carriers(own, standby);
}

/* The own path delivers for a second. Rates are in bytes a nanosecond. */
static void deliver(double on_average, double while_busy)
{
	for (int i = 0; i < 10; i++) {
		worker.now += 100 * NS_PER_MS;
		own->acked_bytes += (uint64_t)(on_average * 100 * NS_PER_MS);
		own->rail->sent.rate = on_average;
		own->load = (struct load){.bytes = MIB, .rate = while_busy};
		carriers_watch_speed(peer);
	}
}

static const struct {
	double while_busy, intake;
	bool tried;
} slowdowns[] = {{1, 1, true}, {40, 1, false}, {1, 40, false}};

TEST_EACH(standbys_are_tried_for_a_slow_link_but_not_for_bursts_or_an_incast, slowdowns)
{
	begin();
	deliver(40, 40);
	expect_carriers(own, NULL);
	peer->intakes[0] = (uint16_t)(slowdowns[_i].intake / INTAKE_UNIT);
	deliver(1, slowdowns[_i].while_busy);
	expect_carriers(own, slowdowns[_i].tried ? standby : NULL);
}

TEST(the_control_channel_returns_from_a_standby_once_the_own_path_answers)
{
	begin();
	peer->channel.path = standby;
	channel_note_pass(own, worker.now);
	ck_assert(!list_empty(&worker.changed));
	channel_choose_path(peer);
	ck_assert_ptr_eq(peer->channel.path, own);
}

TEST(a_path_on_probation_serves_memory_that_no_standby_reaches)
{
	struct region region = {.access = {ACCESS_READY, ACCESS_DISPROVEN}};
	struct registration registration = {.region = &region};
	struct cts cts = {.capacity = KIB};
	struct request request = {.registration = &registration, .cts = &cts};
	struct stripe stripe = {.request = &request, .bytes = KIB};
	bool retry;

	begin();
	peer->targets[0].address.size = peer->targets[1].address.size = 1;
	own->health.probation = 1;
	expect_carriers(standby, NULL);
	ck_assert_ptr_eq(schedule_path(peer, &stripe, &retry), own);

	own->health.state = HEALTH_FAILED;
	peer->backlog = KIB;
	ck_assert_ptr_null(schedule_path(peer, &stripe, &retry));
	ck_assert(interval_outlook(peer, false).desperate);
}
