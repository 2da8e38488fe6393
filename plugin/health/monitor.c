#include "plugin/health/health.h"
#include "plugin/util/inlining.h"

/* A stripe that sat out an outage leaves a rate by which no later wait would seem long. */
#define STRIPE_TIME_LONGEST (250 * NS_PER_MS)
#define SILENCE_SHORTEST    (100 * NS_PER_MS)
#define EXCUSE_LONGEST	    (3 * NS_PER_S)

static bool has_alternative(const struct path *path)
{
	for_each_path (other, path->peer) {
		if (other != path && path_takes_work(other) && !other->health.stalls)
			return true;
	}
	return false;
}

static struct health_view view_of(const struct path *path)
{
	const struct peer *peer = path->peer;
	double stripe_ns = path->load.rate > 0 ? 1 + path->stripe_bytes / path->load.rate : 0;

	return (struct health_view){
		.now = peer->worker->now,
		.stretch = worker_stretch(peer->worker),
		.stripes = path->load.stripes,
		.stripe_ns = (int64_t)MIN(stripe_ns, STRIPE_TIME_LONGEST),
		.peer_heard_at = peer->heard_stamp,
		.excused = peer->worker->now <= peer->excused_until,
		.has_alternative = has_alternative(path),
	};
}

static void fail_over(struct path *path)
{
	if (path->probe.result == PROBE_OK)
		path->probe.result = PROBE_TIMEOUT;
	path->probe.step = STEP_REDIAL;
	path->probe.due_at = path->peer->worker->now;
	path->rail->counters->failovers += !path->in_reserve;
	report_path_state(path, PATH_DOWN);
	if (!path->in_reserve)
		evidence_want_report(path);
	/* The other candidates may share the dead NIC, so they must pass again to stand in. */
	for_each_path (other, path->peer) {
		if (other->state == PATH_UNUSED && health_retest(&other->health)) {
			other->probe.step = STEP_GREET;
			other->probe.due_at = other->probe.pause = 0;
		}
	}
}

OFF_DATA_PATH static void act(struct path *path, unsigned actions)
{
	if (actions & ACTION_FORGET_RATE)
		load_forget_rate(&path->load);
	if (actions & ACTION_REVOKE)
		path->revoke_due = true;
	if (actions & ACTION_PROVE)
		path->probe.step = STEP_PROVE;
	if (actions & ACTION_FAIL_OVER)
		fail_over(path);
	if (actions & ACTION_PAIR)
		pairing_update(path->peer);
	if (actions & (ACTION_REVOKE | ACTION_RESCHEDULE))
		peer_note_change(path->peer);
}

/* Call it before the path learns of this sign of life, which may end a silence of the peer's. */
OFF_DATA_PATH static void note_life(const struct path *path)
{
	struct peer *peer = path->peer;
	int64_t now = peer->worker->now;
	int64_t silence = path->health.unanswered_since ? peer_silence(peer) : 0;

	if (peer->pathless_since || silence <= SILENCE_SHORTEST + 2 * path->health.rtt ||
	    (!path_in_use(path) && path->probe.misrouted))
		return;
	peer->excused_until = now + MIN(3 * silence, EXCUSE_LONGEST);
	for_each_path (other, peer) {
		health_silence_ended(&other->health, now);
		load_skip_outage(&other->load, now);
	}
}

void monitor_probe_passed(struct path *path, int64_t stamp, bool misrouted)
{
	struct peer *peer = path->peer;
	unsigned actions = path->probe.misrouted != misrouted ? ACTION_PAIR : 0;

	note_life(path);
	if (peer->fate == FAILURE_PEER_LOST)
		peer->fate = FAILURE_NONE;
	peer->heard_stamp = MAX(peer->heard_stamp, stamp);
	if (stamp > path->health.suspected_at)
		peer->links_down &= ~(1U << path->remote);
	actions |= health_probe_passed(&path->health, stamp);
	for_each_path (other, peer)
		act(other, health_witnessed(&other->health, stamp));
	interval_after_pass(path);
	peer->check_at = path->health.probation ? 0 : MIN(peer->check_at, path->probe.due_at);
	path->probe.misrouted = misrouted;
	act(path, actions);
}

void monitor_probe_timed(struct path *path, int64_t rtt, bool repeated)
{
	struct health_view view = view_of(path);

	act(path, health_probe_timed(&path->health, &view, rtt, repeated));
}

void monitor_probe_lost(struct path *path)
{
	struct peer *peer = path->peer;
	bool had_lost_round = health_round_lost(&path->health);

	act(path, health_probe_lost(&path->health, peer->worker->now));
	/* Whether a lost round is the path's fault depends on what the others say now. */
	for_each_path (other, peer) {
		if (!had_lost_round && health_round_lost(&path->health) && path_in_use(other) &&
		    !other->health.lost_probes)
			other->probe.due_at = 0;
	}
	interval_after_loss(path);
	peer_want_check(peer);
}

/* A full queue before our own rail loses the replies to our probes, but none of our stripes. */
void monitor_competition(struct peer *peer, uint32_t remotes, int64_t stamp)
{
	uint32_t locals = rails_receiving(peer->worker);

	for_each_path (path, peer) {
		if (remotes >> path->remote & 1 ||
		    (locals >> path->rail->index & 1 && !path->load.stripes))
			health_competition_seen(&path->health, stamp);
	}
}

void monitor_stripe_acked(struct path *path)
{
	if (path->health.unanswered_since)
		note_life(path);

	unsigned actions = health_stripe_acked(&path->health, path->peer->worker->now);

	if (actions)
		act(path, actions);
}

void monitor_accuse(struct peer *peer, unsigned local)
{
	for (unsigned remote = 0; remote < peer->rail_count; remote++)
		health_accused(&peer_path(peer, local, remote)->health, peer->worker->now);
	peer_want_check(peer);
}

void monitor_link_lost(struct peer *peer, unsigned rail, bool ours)
{
	if (!ours && rail < peer->rail_count)
		peer->links_down |= 1U << rail;
	for_each_path (path, peer) {
		if (rail != (ours ? path->rail->index : path->remote))
			continue;

		struct health_view view = view_of(path);

		act(path, health_link_lost(&path->health, &view));
	}
	peer_want_check(peer);
}

static void compare_rates(struct peer *peer)
{
	int64_t now = peer->worker->now;
	double best = 0;

	for_each_path (path, peer) {
		if (health_lately_measured(&path->health, now))
			best = MAX(best, path->load.rate);
	}
	for_each_path (path, peer)
		act(path, health_rate_compared(&path->health, path->load.rate, best, now));
}

bool monitor_judge(struct peer *peer)
{
	const struct worker *worker = peer->worker;
	bool late = channel_busy(&peer->channel) &&
		    worker->now - peer->channel.moved_at >
			    health_policy.late_ns * worker_stretch(worker);

	for_each_path (path, peer) {
		if (!path_in_use(path) && !path->load.stripes)
			continue;

		struct health_view view = view_of(path);

		act(path, health_judge(&path->health, &view));
		late |= health_wants_probes(&path->health, &view);
	}
	compare_rates(peer);
	carriers_watch_speed(peer);
	return late;
}
