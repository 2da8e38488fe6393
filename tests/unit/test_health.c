#include "nanoseconds.h"
#include "plugin/health/state.h"
#include "plugin/util/numbers.h"
#include "plugin/util/settings.h"
#include "tests/support/suite.h"

#define MS NS_PER_MS

#define SUSPICION  (ACTION_REVOKE | ACTION_FORGET_RATE | ACTION_RESCHEDULE)
#define CONVICTION (ACTION_REVOKE | ACTION_FORGET_RATE | ACTION_FAIL_OVER | ACTION_PAIR)
#define STALL	   (ACTION_REVOKE | ACTION_PROVE)

static struct health health;
static struct health_view view;

static unsigned judge_after(int64_t time)
{
	view.now += time;
	return health_judge(&health, &view);
}

static void send_probe(void)
{
	health_probe_sent(&health, ++view.now);
}

static unsigned pass_probe(void)
{
	send_probe();
	return health_probe_passed(&health, view.peer_heard_at = view.now);
}

static unsigned lose_probe(void)
{
	send_probe();
	return health_probe_lost(&health, view.now += settings.probe_timeout);
}

/* The peer answers so many probes on other paths. */
static unsigned witness(unsigned count)
{
	unsigned actions = 0;

	while (count--) {
		view.peer_heard_at = view.now += health_policy.witness_spacing_ns;
		actions |= health_witnessed(&health, view.now);
	}
	return actions;
}

static unsigned ack_stripe(void)
{
	return health_stripe_acked(&health, ++view.now);
}

static unsigned lose_link(void)
{
	return health_link_lost(&health, &view);
}

static void post_stripe(void)
{
	view.stripes = 1;
	health_became_busy(&health, view.now);
}

static void activate(void)
{
	pass_probe();
	health_paired(&health, true, 0);
}

static void begin(void)
{
	settings.probe_attempts = 3;
	settings.probe_timeout = NS_PER_S;
	health = (struct health){0};
	view = (struct health_view){
		.now = 1000 * NS_PER_S, .stretch = 1, .stripe_ns = 1, .has_alternative = true};
}

/* Each of these takes a path that is silently cut one rung down the ladder. */
static unsigned doubt(void)
{
	post_stripe();
	send_probe();
	return witness(health_policy.witnesses_to_doubt);
}

static unsigned suspect(void)
{
	witness(health_policy.witnesses_to_suspect - health_policy.witnesses_to_doubt);

	unsigned actions = judge_after(health_policy.suspect_ns << health_policy.suspect_doublings);

	view.stripes = 0;
	return actions;
}

static unsigned convict(void)
{
	view.now += health_policy.blame_ns;
	witness(1);
	return judge_after(0);
}

static const struct rung {
	unsigned (*climb)(void);
	enum health_state state;
	unsigned actions;
} ladder[] = {
	{doubt, HEALTH_DOUBTED, ACTION_RESCHEDULE},
	{suspect, HEALTH_SUSPECT, SUSPICION},
	{convict, HEALTH_FAILED, CONVICTION},
};

static void descend_to(enum health_state state)
{
	for (const struct rung *rung = ladder; health.state != state; rung++) {
		ck_assert_uint_eq(rung->climb(), rung->actions);
		ck_assert_int_eq(health.state, rung->state);
	}
}

static void begin_in(enum health_state state)
{
	begin();
	if (state == HEALTH_STANDBY)
		pass_probe();
	if (state < HEALTH_ACTIVE)
		return;
	activate();
	descend_to(state);
}

TEST(a_silent_cut_is_doubted_then_suspected_then_blamed)
{
	begin_in(HEALTH_FAILED);
	ck_assert(!health_in_use(&health) && !health_passed(&health));
}

static const struct {
	unsigned (*event)(void);
	enum health_state from, to;
	unsigned actions;
} moves[] = {
	{pass_probe, HEALTH_UNTESTED, HEALTH_STANDBY, ACTION_PAIR},
	{pass_probe, HEALTH_ACTIVE, HEALTH_ACTIVE, 0},
	{pass_probe, HEALTH_DOUBTED, HEALTH_ACTIVE, ACTION_PAIR},
	{pass_probe, HEALTH_SUSPECT, HEALTH_ACTIVE, ACTION_PAIR},
	{pass_probe, HEALTH_FAILED, HEALTH_STANDBY, ACTION_PAIR},
	{ack_stripe, HEALTH_DOUBTED, HEALTH_ACTIVE, ACTION_RESCHEDULE},
	{ack_stripe, HEALTH_SUSPECT, HEALTH_SUSPECT, 0},
	{ack_stripe, HEALTH_FAILED, HEALTH_FAILED, 0},
	{lose_probe, HEALTH_STANDBY, HEALTH_UNTESTED, 0},
	{lose_probe, HEALTH_ACTIVE, HEALTH_DOUBTED, ACTION_RESCHEDULE},
	{lose_probe, HEALTH_SUSPECT, HEALTH_SUSPECT, 0},
	{lose_link, HEALTH_STANDBY, HEALTH_STANDBY, 0},
	{lose_link, HEALTH_ACTIVE, HEALTH_SUSPECT, SUSPICION},
	{lose_link, HEALTH_DOUBTED, HEALTH_SUSPECT, SUSPICION},
	{lose_link, HEALTH_SUSPECT, HEALTH_SUSPECT, ACTION_REVOKE},
	{lose_link, HEALTH_FAILED, HEALTH_FAILED, 0},
};

TEST_EACH(one_event_moves_a_path_as_listed, moves)
{
	begin_in(moves[_i].from);
	ck_assert_uint_eq(moves[_i].event(), moves[_i].actions);
	ck_assert_int_eq(health.state, moves[_i].to);
}

TEST(a_probe_from_before_the_suspicion_does_not_clear_it)
{
	begin_in(HEALTH_SUSPECT);
	ck_assert_uint_eq(health_probe_passed(&health, view.now - 1), 0);
	ck_assert_int_eq(health.state, HEALTH_SUSPECT);
}

TEST(an_ack_does_not_clear_a_path_whose_probes_time_out)
{
	begin_in(HEALTH_ACTIVE);
	lose_probe();
	ack_stripe();
	ck_assert_int_eq(health.state, HEALTH_DOUBTED);
}

TEST(answers_that_come_together_are_one_witness)
{
	begin_in(HEALTH_ACTIVE);
	send_probe();
	for (unsigned i = 0; i < 100; i++)
		ck_assert_uint_eq(health_witnessed(&health, ++view.now), 0);
}

static const struct {
	int64_t stretch, stripe_ns, rtt;
	unsigned false_alarms;
	int64_t patience;
} patiences[] = {
	{1, 1, 0, 0, 35 * MS},	     {4, 1, 0, 0, 140 * MS}, {1, 10 * MS, 0, 0, 65 * MS},
	{1, 1, 10 * MS, 0, 55 * MS}, {1, 0, 0, 0, 60 * MS},  {1, 1, 0, 1, 70 * MS},
	{1, 1, 0, 6, 280 * MS},
};

TEST_EACH(suspicion_waits_longer_for_a_slow_path_and_after_false_alarms, patiences)
{
	begin_in(HEALTH_ACTIVE);
	for (unsigned i = 0; i < patiences[_i].false_alarms; i++) {
		descend_to(HEALTH_SUSPECT);
		pass_probe();
	}
	view.stretch = patiences[_i].stretch;
	view.stripe_ns = patiences[_i].stripe_ns;
	health_rtt_measured(&health, patiences[_i].rtt);

	int64_t due = view.now + patiences[_i].patience;

	doubt();
	witness(2);
	ck_assert_uint_eq(judge_after(due - MS - view.now), 0);
	ck_assert_uint_eq(judge_after(2 * MS), SUSPICION);
}

TEST_RANGE(silence_without_a_witness_never_blames, HEALTH_ACTIVE, HEALTH_FAILED)
{
	begin_in((enum health_state)_i);
	for (unsigned second = 0; second < 600; second++) {
		unsigned actions = lose_probe() | judge_after(0);

		ck_assert(!(actions & ACTION_FAIL_OVER) && health_in_use(&health));
	}
}

static const struct {
	unsigned lost;
	bool competes, excused, blamed;
} rounds[] = {
	{2, false, false, false}, {3, false, false, true}, {3, false, true, false},
	{11, true, false, false}, {12, true, false, true},
};

TEST_EACH(lost_probes_blame_once_the_peer_answers_elsewhere, rounds)
{
	begin_in(HEALTH_ACTIVE);
	for (unsigned i = 0; i < rounds[_i].lost; i++)
		lose_probe();
	ck_assert_uint_eq(judge_after(0), 0);
	witness(1);
	if (rounds[_i].competes)
		health_competition_seen(&health, view.now);
	view.excused = rounds[_i].excused;
	ck_assert_uint_eq(judge_after(0), rounds[_i].blamed ? CONVICTION : 0);
}

/* Probes pass and no stripe is acked. Returns the whole seconds until the judge does this. */
static int64_t seconds_until(unsigned expected, bool competes)
{
	int64_t began = view.now;
	unsigned actions = 0;

	while (!actions) {
		pass_probe();
		if (competes)
			health_competition_seen(&health, view.now);
		actions = judge_after(10 * MS);
	}
	ck_assert_uint_eq(actions, expected);
	return (view.now - began) / NS_PER_S;
}

static const struct {
	bool competes, has_alternative;
	int64_t first_seconds;
	unsigned third;
} stalls[] = {{false, true, 1, CONVICTION}, {true, true, 4, CONVICTION}, {false, false, 1, STALL}};

TEST_EACH(stalls_double_and_take_longer_while_others_get_through, stalls)
{
	bool competes = stalls[_i].competes;
	int64_t first = stalls[_i].first_seconds;

	begin_in(HEALTH_ACTIVE);
	view.has_alternative = stalls[_i].has_alternative;
	post_stripe();
	ck_assert_int_eq(seconds_until(STALL, competes), first);
	ck_assert_int_eq(seconds_until(STALL, competes), 2 * first);
	ck_assert_int_eq(seconds_until(stalls[_i].third, competes), 4 * first);
}

TEST(a_lost_link_changes_nothing_with_nowhere_else_to_go)
{
	begin_in(HEALTH_ACTIVE);
	view.has_alternative = false;
	ck_assert_uint_eq(lose_link(), 0);
	ck_assert_int_eq(health.state, HEALTH_ACTIVE);
}

static const struct {
	unsigned failures;
	int64_t calm_seconds; /* before the last */
	int64_t held_seconds;
} flaps[] = {{1, 0, 0}, {2, 0, 0}, {3, 0, 2}, {4, 0, 4}, {8, 0, 64}, {12, 0, 64}, {3, 31, 0}};

TEST_EACH(a_path_that_flaps_is_held_down_ever_longer, flaps)
{
	begin();
	for (unsigned i = 1; i <= flaps[_i].failures; i++) {
		view.now = MAX(view.now, health.held_until);
		view.now += i == flaps[_i].failures ? flaps[_i].calm_seconds * NS_PER_S : 0;
		activate();
		descend_to(HEALTH_FAILED);
	}
	ck_assert_int_eq(MAX(health.held_until - view.now, 0), flaps[_i].held_seconds * NS_PER_S);
}

static const struct {
	unsigned epochs;
	bool acked_since, has_alternative, blamed;
} refused_writes[] = {
	{5, false, true, false},
	{6, false, true, true},
	{6, true, true, false},
	{60, false, false, false},
};

TEST_EACH(writes_that_keep_failing_blame_a_path_that_can_be_replaced, refused_writes)
{
	begin_in(HEALTH_ACTIVE);
	view.has_alternative = refused_writes[_i].has_alternative;
	for (unsigned i = 0; i < refused_writes[_i].epochs; i++)
		health_epoch_refused(&health);
	if (refused_writes[_i].acked_since)
		ack_stripe();
	ck_assert_uint_eq(judge_after(0), refused_writes[_i].blamed ? CONVICTION : 0);
}

/* A letter for each half second: a dial is refused, or accepted, or a probe passes. */
static const struct {
	const char *events;
	bool gone;
} dials[] = {
	{".....", false},  {"rrrr", false},   {"rrrrr", true},	 {"r..rr", true},
	{"r...rr", false}, {"rrrarr", false}, {"rrrrra", false}, {"rrrrrp", false},
};

TEST_EACH(an_address_is_gone_after_an_unbroken_run_of_refusals, dials)
{
	begin_in(HEALTH_ACTIVE);
	for (const char *event = dials[_i].events; *event; event++) {
		view.now += 500 * MS;
		if (*event == 'p')
			pass_probe();
		else if (*event != '.')
			health_presence_seen(&health, *event == 'r', view.now);
	}
	ck_assert_int_eq(health_address_is_gone(&health), dials[_i].gone);
}

/* At the sender, which suspects it, and at the receiver, to which the sender has accused it. */
TEST_RANGE(blame_waits_longer_while_other_stripes_reach_an_end_of_the_silent_path, 0, 2)
{
	begin_in(_i ? HEALTH_ACTIVE : HEALTH_SUSPECT);
	if (_i) {
		health_accused(&health, view.now);
		send_probe();
		witness(health_policy.witnesses_to_suspect);
	}
	health_competition_seen(&health, view.now + health_policy.blame_ns);
	for (unsigned i = 0; i < 2; i++)
		ck_assert_uint_eq(convict(), 0);
	view.now += health_policy.blame_ns;
	ck_assert_uint_eq(convict(), CONVICTION);
}

/* Returns the actions that the last of so many answers calls for. */
static unsigned time_probes(unsigned count, int64_t rtt, bool repeated)
{
	unsigned actions = 0;

	while (count--) {
		view.now += 10 * MS;
		actions = health_probe_timed(&health, &view, rtt, repeated);
	}
	return actions;
}

static const struct {
	int64_t rtt;
	bool repeated;
} signs_of_loss[] = {{MS, true}, {200 * MS, false}};

TEST_EACH(a_suspect_is_on_probation_until_it_answers_promptly_many_times_in_a_row, signs_of_loss)
{
	unsigned all_but_one = health_policy.probation_probes - 1;

	begin_in(HEALTH_SUSPECT);
	pass_probe();
	time_probes(all_but_one, MS, false);
	time_probes(1, signs_of_loss[_i].rtt, signs_of_loss[_i].repeated);
	ck_assert_uint_eq(time_probes(all_but_one, MS, false), 0);
	ck_assert(health.probation && !health.lossy);
	ck_assert_uint_eq(time_probes(1, MS, false), ACTION_PAIR);
	ck_assert(!health.probation);
}

TEST_RANGE(a_long_probation_is_called_lossy_unless_others_crowd_the_path, 0, 2)
{
	begin_in(HEALTH_SUSPECT);
	pass_probe();
	if (_i)
		health_competition_seen(&health, view.now + health_policy.slow_ns);
	time_probes(300, MS, true);
	ck_assert_int_eq(health.lossy, !_i);
}

TEST(probation_is_waived_where_no_other_path_takes_work)
{
	begin_in(HEALTH_SUSPECT);
	pass_probe();
	ck_assert_uint_eq(judge_after(0), 0);
	view.has_alternative = false;
	ck_assert_uint_eq(judge_after(0), ACTION_PAIR);
	ck_assert(!health.probation);
}

TEST_RANGE(small_probes_that_pass_put_off_the_blame_only_where_others_crowd_the_path, 0, 2)
{
	unsigned actions = 0;

	begin_in(HEALTH_SUSPECT);
	for (unsigned i = 0; i < 10; i++) {
		if (_i)
			health_competition_seen(&health, view.now + health_policy.blame_ns);
		health_contact_made(&health, view.now);
		actions |= convict();
	}
	ck_assert_uint_eq(actions, _i ? 0 : CONVICTION);
}
