#include "plugin/health/state.h"

#include "nanoseconds.h"
#include "plugin/util/numbers.h"
#include "plugin/util/settings.h"

const struct health_policy health_policy = {
	.late_ns = 20 * NS_PER_MS,
	.witness_spacing_ns = 2 * NS_PER_MS,
	.witnesses_to_doubt = 3,
	.witnesses_to_suspect = 5,
	.suspect_ns = 35 * NS_PER_MS,
	.suspect_unmeasured_ns = 60 * NS_PER_MS,
	.suspect_doublings = 3,
	.blame_ns = 500 * NS_PER_MS,
	.stall_ns = NS_PER_S,
	.congestion_factor = 4,
	.stalls_tolerated = 2,
	.refusals_tolerated = 5,
	.slow_ns = 2 * NS_PER_S,
	.probation_probes = 16,
	.prompt_ns = 100 * NS_PER_MS,
	.memory_ns = 30 * NS_PER_S,
	.flaps_tolerated = 2,
	.hold_doublings = 6,
	.gone_ns = 1600 * NS_PER_MS,
	.refusal_gap_ns = 1500 * NS_PER_MS,
};

enum { STALL_DOUBLINGS = 4, SLOW_BELOW_ONE_IN = 5, SLOW_UNTIL_ONE_IN = 3 };

/* What the evidence amounts to. */
enum finding {
	PASSED,	     /* a probe was answered, and a full-size one has been */
	PROBE_LOST,  /* a probe has timed out */
	OUTPACED,    /* a probe is unanswered, while several have passed on other paths */
	CLEARED,     /* the reason for doubt has lapsed */
	OVERDUE,     /* nothing has come of its stripes or probes, or its link is down */
	STALLED,     /* probes pass and stripes do not */
	CONVICTED,   /* it has had every chance to answer */
	CHOSEN,	     /* by pairing */
	PASSED_OVER, /* likewise */
	RETEST,	     /* its last pass is no longer to be trusted */
	FINDING_COUNT,
};

#define SUSPICION  (ACTION_REVOKE | ACTION_FORGET_RATE | ACTION_RESCHEDULE)
#define CONVICTION (ACTION_REVOKE | ACTION_FORGET_RATE | ACTION_FAIL_OVER | ACTION_PAIR)
#define STALL	   (ACTION_REVOKE | ACTION_PROVE)
#define TO(state, actions) \
	{ \
		true, HEALTH_##state, actions \
	}

/* A finding that a state does not list changes nothing. A path out of use may still hold stripes.
 */
static const struct transition {
	bool listed;
	enum health_state next;
	unsigned actions;
} transitions[HEALTH_STATE_COUNT][FINDING_COUNT] = {
	/* clang-format off */
	[HEALTH_UNTESTED] = {
		[PASSED]      = TO(STANDBY,  ACTION_PAIR),
		[OVERDUE]     = TO(UNTESTED, ACTION_REVOKE),
		[STALLED]     = TO(UNTESTED, STALL),
	},
	[HEALTH_STANDBY] = {
		[PROBE_LOST]  = TO(UNTESTED, 0),
		[RETEST]      = TO(UNTESTED, 0),
		[OVERDUE]     = TO(STANDBY,  ACTION_REVOKE),
		[STALLED]     = TO(STANDBY,  STALL),
		[CHOSEN]      = TO(ACTIVE,   0),
	},
	[HEALTH_ACTIVE] = {
		[PROBE_LOST]  = TO(DOUBTED,  ACTION_RESCHEDULE),
		[OUTPACED]    = TO(DOUBTED,  ACTION_RESCHEDULE),
		[OVERDUE]     = TO(SUSPECT,  SUSPICION),
		[STALLED]     = TO(ACTIVE,   STALL),
		[CONVICTED]   = TO(FAILED,   CONVICTION),
		[PASSED_OVER] = TO(STANDBY,  0),
	},
	[HEALTH_DOUBTED] = {
		[PASSED]      = TO(ACTIVE,   ACTION_PAIR),
		[CLEARED]     = TO(ACTIVE,   ACTION_RESCHEDULE),
		[OVERDUE]     = TO(SUSPECT,  SUSPICION),
		[STALLED]     = TO(DOUBTED,  STALL),
		[CONVICTED]   = TO(FAILED,   CONVICTION),
		[PASSED_OVER] = TO(STANDBY,  0),
	},
	[HEALTH_SUSPECT] = {
		[PASSED]      = TO(ACTIVE,   ACTION_PAIR),
		[OVERDUE]     = TO(SUSPECT,  ACTION_REVOKE),
		[STALLED]     = TO(SUSPECT,  STALL),
		[CONVICTED]   = TO(FAILED,   CONVICTION),
		[PASSED_OVER] = TO(STANDBY,  0),
	},
	[HEALTH_FAILED] = {
		[PASSED]      = TO(STANDBY,  ACTION_PAIR),
		[OVERDUE]     = TO(FAILED,   ACTION_REVOKE),
	},
	/* clang-format on */
};

/* The one place where the state changes. */
static unsigned step(struct health *health, enum finding finding)
{
	const struct transition *transition = &transitions[health->state][finding];

	if (transition->listed)
		health->state = transition->next;
	health->was_used |= health_in_use(health);
	return transition->actions;
}

void health_probe_sent(struct health *health, int64_t now)
{
	if (!health->unanswered_since)
		health->unanswered_since = now;
}

/* A probe that may have sat out an outage would make the next outage slow to find. */
void health_rtt_measured(struct health *health, int64_t rtt)
{
	if (health->state != HEALTH_FAILED)
		health->rtt = health->rtt ? (3 * health->rtt + rtt) / 4 : rtt;
}

static void forget_silence(struct health *health)
{
	health->unanswered_since = health->first_refusal = health->last_refusal = 0;
	health->lost_probes = health->witnesses = 0;
}

unsigned health_probe_passed(struct health *health, int64_t stamp)
{
	health->answered_stamp = stamp;
	forget_silence(health);
	if (stamp > health->accused_at)
		health->accused_at = 0;
	/* A probe that is older than the suspicion says nothing against it. */
	if (health->state == HEALTH_SUSPECT && stamp < health->suspected_at)
		return 0;
	return step(health, PASSED);
}

bool health_round_lost(const struct health *health)
{
	return health->lost_probes >= (unsigned)settings.probe_attempts;
}

/* A rail that loses packets answers most probes, and would stall every message that it is given. */
static void begin_probation(struct health *health, int64_t now)
{
	if (!health->probation)
		health->probation_since = now;
	health->probation = health_policy.probation_probes;
}

static unsigned end_probation(struct health *health)
{
	health->probation = 0;
	health->lossy = false;
	return ACTION_PAIR;
}

unsigned health_probe_timed(struct health *health, const struct health_view *view, int64_t rtt,
			    bool repeated)
{
	if (!health->probation)
		return 0;
	if (!repeated && rtt <= health_policy.prompt_ns * view->stretch)
		return --health->probation ? 0 : end_probation(health);
	begin_probation(health, view->now);
	if (health->lossy || view->now - health->probation_since < health_policy.slow_ns ||
	    health->competition_stamp > health->probation_since + health_policy.stall_ns)
		return 0;
	health->lossy = true;
	return ACTION_PAIR;
}

unsigned health_probe_lost(struct health *health, int64_t now)
{
	if (health->probation)
		begin_probation(health, now);
	if (++health->lost_probes == (unsigned)settings.probe_attempts)
		health->round_lost_at = now;
	return step(health, PROBE_LOST);
}

unsigned health_witnessed(struct health *health, int64_t stamp)
{
	if (!health->unanswered_since || stamp <= MAX(health->unanswered_since, health->acked_at) ||
	    stamp - health->witness_stamp < health_policy.witness_spacing_ns)
		return 0;
	health->witness_stamp = stamp;
	return ++health->witnesses >= health_policy.witnesses_to_doubt ? step(health, OUTPACED) : 0;
}

void health_contact_made(struct health *health, int64_t now)
{
	health->contact_at = now;
	health_presence_seen(health, false, now);
}

void health_competition_seen(struct health *health, int64_t stamp)
{
	health->competition_stamp = MAX(health->competition_stamp, stamp);
}

void health_presence_seen(struct health *health, bool refused, int64_t now)
{
	if (!refused || now - health->last_refusal > health_policy.refusal_gap_ns)
		health->first_refusal = refused ? now : 0;
	health->last_refusal = refused ? now : 0;
}

void health_became_busy(struct health *health, int64_t now)
{
	health->progress_at = now;
}

/* A path whose probes time out behind its stripes stays without new work, so that it can drain. */
unsigned health_stripe_acked(struct health *health, int64_t now)
{
	unsigned actions = health->refused_epochs ? ACTION_RESCHEDULE : 0;

	health->progress_at = health->acked_at = now;
	health->witnesses = health->stalls = health->refused_epochs = 0;
	return actions | (health->lost_probes ? 0 : step(health, CLEARED));
}

void health_epoch_refused(struct health *health)
{
	health->refused_epochs++;
}

void health_accused(struct health *health, int64_t now)
{
	health->accused_at = now;
}

bool health_lately_measured(const struct health *health, int64_t now)
{
	return health_in_use(health) && now - health->acked_at < health_policy.slow_ns / 2;
}

unsigned health_rate_compared(struct health *health, double rate, double best_rate, int64_t now)
{
	bool was_slow = health->slow, measured = health_lately_measured(health, now);
	bool lags =
		measured && rate * (was_slow ? SLOW_UNTIL_ONE_IN : SLOW_BELOW_ONE_IN) < best_rate;

	if (!lags || !health->slow_since)
		health->slow_since = lags ? now : 0;
	if (measured)
		health->slow = lags && (was_slow || health->acked_at - health->slow_since >
							    health_policy.slow_ns);
	return health->slow != was_slow ? ACTION_PAIR : 0;
}

/* The kernel's word saves the wait for a suspicion. With nowhere else to go it would gain nothing.
 */
unsigned health_link_lost(struct health *health, const struct health_view *view)
{
	if (!view->has_alternative || !health_in_use(health))
		return 0;
	health->suspected_at = health->progress_at = view->now;
	return step(health, OVERDUE);
}

void health_paired(struct health *health, bool chosen, int64_t now)
{
	if (!health_in_use(health))
		health->probation_since = now;
	step(health, chosen ? CHOSEN : PASSED_OVER);
}

bool health_retest(struct health *health)
{
	bool stood_by = health->state == HEALTH_STANDBY;

	step(health, RETEST);
	return stood_by;
}

/* What has passed still counts, but no time spent asleep does. */
void health_peer_woke(struct health *health)
{
	forget_silence(health);
	step(health, CLEARED);
}

/* All paths were silent together, so the peer or its host was at fault, and they start afresh. */
void health_silence_ended(struct health *health, int64_t now)
{
	health->progress_at = now;
	health->first_refusal = health->last_refusal = 0;
	if (health_in_use(health))
		health->lost_probes = MIN(health->lost_probes, 1);
}

static unsigned recent_suspicions(const struct health *health, int64_t now)
{
	return now - health->suspected_at < health_policy.memory_ns ? health->suspicions : 0;
}

static bool stripes_unanswered(const struct health *health, const struct health_view *view)
{
	unsigned doublings =
		MIN(recent_suspicions(health, view->now), health_policy.suspect_doublings);
	int64_t patience =
		(view->stripe_ns ? health_policy.suspect_ns : health_policy.suspect_unmeasured_ns)
		<< doublings;

	return view->stripes && health->witnesses >= health_policy.witnesses_to_suspect &&
	       view->now - MAX(health->progress_at, health->answered_stamp) >
		       patience * view->stretch + 2 * health->rtt + 3 * view->stripe_ns;
}

/*
 * Others' stripes reach the peer's rail while ours do not. A full queue can lock one connection out
 * for seconds, and to revoke would reset all those that do get through.
 */
static unsigned congestion_factor(const struct health *health, const struct health_view *view)
{
	bool congested = view->now - health->competition_stamp < 2 * settings.probe_timeout &&
			 health->competition_stamp - health->acked_at > health_policy.stall_ns / 2;

	return congested ? health_policy.congestion_factor : 1;
}

/* Their connection is backing off, or the MTU has shrunk. */
static bool stripes_stalled(const struct health *health, const struct health_view *view)
{
	int64_t limit = health_policy.stall_ns * view->stretch * congestion_factor(health, view) +
			4 * view->stripe_ns;

	return view->stripes && health->answered_stamp - health->progress_at >
					limit << MIN(health->stalls, STALL_DOUBLINGS);
}

/* Stripes have reached one of its ends well after it fell silent, so they were not its own. */
static bool is_crowded_out(const struct health *health)
{
	return health->competition_stamp - health->unanswered_since > health_policy.blame_ns / 2;
}

static int64_t blame_patience(const struct health *health)
{
	return health_policy.blame_ns *
	       (is_crowded_out(health) ? health_policy.congestion_factor : 1);
}

/* A receiver has no stripes to go by, but the sender's request to revoke is as good a hint. */
static bool under_suspicion(const struct health *health, int64_t now)
{
	return health->state == HEALTH_SUSPECT ||
	       (health->accused_at && now - health->accused_at < 2 * blame_patience(health));
}

/*
 * By then a probe has had time for a long queue, and for TCP to send it again. A queue that others
 * keep full may drop it several times. The traffic has moved already, so only the blame waits.
 * Such a queue also lets small probes through and drops large ones, which is not yet an MTU fault.
 */
static int64_t verdict_due(const struct health *health, const struct health_view *view)
{
	int64_t since =
		MAX(health->unanswered_since, is_crowded_out(health) ? health->contact_at : 0);

	return since + blame_patience(health) * view->stretch + 2 * health->rtt;
}

static bool suspicion_confirmed(const struct health *health, const struct health_view *view)
{
	return under_suspicion(health, view->now) && !view->stripes &&
	       health->witnesses >= health_policy.witnesses_to_suspect &&
	       health->witness_stamp > verdict_due(health, view);
}

static bool probes_unanswered(const struct health *health, const struct health_view *view)
{
	unsigned rounds = is_crowded_out(health) ? congestion_factor(health, view) : 1;

	return health->lost_probes >= rounds * (unsigned)settings.probe_attempts &&
	       view->peer_heard_at > health->round_lost_at &&
	       view->now - health->acked_at > settings.probe_timeout;
}

static unsigned convict(struct health *health, int64_t now)
{
	bool recent = now - MAX(health->failed_at, health->held_until) < health_policy.memory_ns;

	health->flaps = recent ? health->flaps + 1 : 1;
	health->failed_at = health->progress_at = now;
	if (health->flaps > health_policy.flaps_tolerated)
		health->held_until =
			now + (NS_PER_S << MIN(health->flaps - health_policy.flaps_tolerated,
					       health_policy.hold_doublings));
	health->slow = health->lossy = false;
	health->slow_since = 0;
	health->stalls = health->refused_epochs = health->suspicions = 0;
	return step(health, CONVICTED);
}

/* This early, a path that has slowed steeply looks the same as a dead one. Its probes decide. */
static unsigned suspect(struct health *health, const struct health_view *view)
{
	health->progress_at = view->now;
	if (view->excused)
		return ACTION_REVOKE;
	health->suspicions = recent_suspicions(health, view->now) + 1;
	health->suspected_at = view->now;
	begin_probation(health, view->now);
	return step(health, OVERDUE);
}

unsigned health_judge(struct health *health, const struct health_view *view)
{
	bool blamable = health_in_use(health) && !view->excused;
	bool replaceable = blamable && view->has_alternative;

	if (stripes_unanswered(health, view))
		return suspect(health, view);
	if (stripes_stalled(health, view)) {
		if (++health->stalls > health_policy.stalls_tolerated && replaceable)
			return convict(health, view->now);
		health->progress_at = view->now;
		return step(health, STALLED);
	}
	if (blamable && (probes_unanswered(health, view) || suspicion_confirmed(health, view)))
		return convict(health, view->now);
	if (replaceable && health->refused_epochs > health_policy.refusals_tolerated)
		return convict(health, view->now);
	/* A path that may be lossy is better than none. */
	if (health->probation && health->state == HEALTH_ACTIVE && !view->has_alternative)
		return end_probation(health);
	return 0;
}

bool health_wants_probes(const struct health *health, const struct health_view *view)
{
	if (view->stripes && view->now - health->progress_at >
				     health_policy.late_ns * view->stretch + view->stripe_ns)
		return true;
	/* Between the first witnesses and the verdict, more of them would tell nothing. */
	return under_suspicion(health, view->now) && health_in_use(health) &&
	       (health->witnesses < health_policy.witnesses_to_suspect ||
		view->now > verdict_due(health, view));
}
