#include "plugin/rail/health.h"

#include "plugin/rail/cadence.h"
#include "plugin/rail/pairing.h"
#include "plugin/util/settings.h"

/* docs/failover.md gives the reasons for these. */
#define WORRY_AFTER	    (20 * NS_PER_MS)
#define OVERTAKEN_BY	    (10 * NS_PER_MS)
#define WITNESS_SPACING	    (6 * NS_PER_MS)
#define PATIENCE	    (60 * NS_PER_MS)
#define PATIENCE_UNMEASURED (400 * NS_PER_MS)
#define CONFIRM_AFTER	    (500 * NS_PER_MS)
#define ACCUSED_FOR	    (2 * CONFIRM_AFTER)
#define STALL_AFTER	    NS_PER_S
#define STRIPE_TIME_LONGEST (250 * NS_PER_MS)
#define SILENCE_SHORTEST    (100 * NS_PER_MS)
#define GRACE_LONGEST	    (3 * NS_PER_S)
#define SLOW_AFTER	    (2 * NS_PER_S)
#define FLAP_MEMORY	    (30 * NS_PER_S)

enum { WITNESSES = 5, STALLS_TOLERATED = 2, FLAPS_TOLERATED = 2, HOLD_DOUBLINGS_MAX = 6 };
enum { REJECTIONS_TOLERATED = 5, PATIENCE_DOUBLINGS_MAX = 2 };
enum { SLOW_BELOW_ONE_IN = 5, SLOW_UNTIL_ONE_IN = 3 };

/* All paths were silent together, so the peer or its host was at fault, and they start afresh. */
static void end_silence(struct peer *peer, int64_t silence)
{
	int64_t now = peer->station->now;

	peer->grace_until = now + MIN(3 * silence, GRACE_LONGEST);
	for_each_path (path, peer) {
		path->load.progress_at = now;
		path->refused_since = 0;
		if (path_in_use(path))
			path->failures = MIN(path->failures, 1);
	}
}

void health_note_life(struct path *path, int64_t silence)
{
	if (!path->peer->pathless_since && silence > SILENCE_SHORTEST + 2 * path->rtt &&
	    (path_in_use(path) || !path->misrouted))
		end_silence(path->peer, silence);
}

static void bear_witness(struct path *against, int64_t stamp)
{
	int64_t since = MAX(against->unanswered_since, against->load.measured_at);

	if (against->unanswered_since && stamp > since &&
	    stamp - against->witnessed_stamp >= WITNESS_SPACING) {
		against->witnessed++;
		against->witnessed_stamp = stamp;
	}
}

/* Even an idle stream leaves a doubtful path, or the request for a fence would be lost there. */
static bool stream_should_move(const struct stream *stream, int64_t answered_stamp)
{
	if (stream_busy(stream))
		return answered_stamp - stream->progress_at > OVERTAKEN_BY;
	return stream->control && path_doubtful(stream->control);
}

void health_note_answer(struct path *path, int64_t stamp)
{
	struct peer *peer = path->peer;
	bool doubted = path_doubtful(path);

	health_note_life(path, peer_silence(peer));
	if (peer->fate == FAILURE_PEER_LOST)
		peer->fate = FAILURE_NONE;
	path->answered_stamp = stamp;
	path->unanswered_since = path->refused_since = 0;
	path->failures = path->witnessed = 0;
	path->established_on = path->rail->used_since[path->endpoint];
	peer->heard_stamp = MAX(peer->heard_stamp, stamp);
	for_each_path (other, peer)
		bear_witness(other, stamp);
	cadence_after_answer(path);
	peer->check_at = MIN(peer->check_at, path->probe_at);

	if (path_in_use(path) && stream_should_move(&peer->stream, stamp))
		stream_move(peer, path);
	if (doubted)
		peer->station->handlers->advanced(peer);
}

void health_note_failure(struct path *path)
{
	struct peer *peer = path->peer;

	if (++path->failures == (unsigned)settings.probe_attempts) {
		path->round_failed_at = peer->station->now;
		/* Whether this is the path's fault depends on what the others say now. */
		for_each_path (other, peer) {
			if (path_in_use(other) && !other->failures)
				other->probe_at = 0;
		}
	}
	cadence_after_failure(path);
	peer_want_check(peer);
}

void health_accuse(struct peer *peer, unsigned local)
{
	for (unsigned remote = 0; remote < peer->rail_count; remote++)
		peer_path(peer, local, remote)->accused_until = peer->station->now + ACCUSED_FOR;
	peer_want_check(peer);
}

static void abandon_stripes(struct path *path)
{
	path->load.progress_at = path->peer->station->now;
	path->peer->station->handlers->stalled(path);
}

static unsigned recent_suspicions(const struct path *path)
{
	return path->peer->station->now - path->suspected_at < FLAP_MEMORY ? path->suspicions : 0;
}

/*
 * This early, a path that has slowed steeply or lost a packet looks the same as a dead one. Its
 * stripes go elsewhere at once, and the probes decide whether it is down.
 */
static void suspect(struct path *path)
{
	path->suspicions = recent_suspicions(path) + 1;
	path->suspected_at = path->peer->station->now;
	load_forget_rate(&path->load);
}

static void take_down(struct path *path)
{
	struct peer *peer = path->peer;
	int64_t now = peer->station->now;

	path->flaps =
		now - MAX(path->failed_at, path->held_until) < FLAP_MEMORY ? path->flaps + 1 : 1;
	path->failed_at = now;
	if (path->flaps > FLAPS_TOLERATED)
		path->held_until =
			now + (NS_PER_S << MIN(path->flaps - FLAPS_TOLERATED, HOLD_DOUBLINGS_MAX));
	if (path->result == PROBE_OK)
		path->result = PROBE_TIMEOUT;
	path->passed = path->slow = false;
	path->slow_since = 0;
	path->stalls = path->rejections = path->suspicions = 0;
	path->step = STEP_SCOUT;
	path->probe_at = now;
	load_forget_rate(&path->load);
	path_enter(path, PATH_DOWN);
	abandon_stripes(path);

	/* The spare candidates may share the dead NIC, so they must pass again to stand in. */
	for_each_path (other, peer) {
		if (other->state == PATH_UNUSED && other->passed && !other->failures) {
			other->passed = false;
			other->step = STEP_GREET;
			other->probe_at = other->pause = 0;
		}
	}
	pairing_update(peer);
}

/*
 * How long a working path may go between one stripe's landing and the next. It is bounded, because
 * a stripe that sat out an outage leaves a rate by which no later wait would seem long.
 */
static int64_t stripe_time(const struct path *path)
{
	double time = path->load.rate > 0 ? path->stripe_bytes / path->load.rate : 0;

	return (int64_t)MIN(time, STRIPE_TIME_LONGEST);
}

/* How long stripes may go without a sign of life. Each false alarm doubles it. */
static int64_t stripe_patience(const struct path *path)
{
	int64_t usual = PATIENCE << MIN(recent_suspicions(path), PATIENCE_DOUBLINGS_MAX);

	return station_patience(path->peer->station,
				path->load.rate > 0 ? usual : PATIENCE_UNMEASURED);
}

static bool stripes_unanswered(const struct path *path)
{
	int64_t alive_at = MAX(path->load.progress_at, path->answered_stamp);

	return path->load.stripes && path->witnessed >= WITNESSES &&
	       path->peer->station->now - alive_at >
		       stripe_patience(path) + 2 * path->rtt + 3 * stripe_time(path);
}

/* A receiver has no stripes to go by, but the sender's request for a fence is as good a hint. */
static bool under_suspicion(const struct path *path)
{
	return path_suspect(path) || path->peer->station->now < path->accused_until;
}

/* By then a probe has had time for a long queue, and for TCP to send it again. */
static int64_t verdict_due(const struct path *path)
{
	return path->unanswered_since + station_patience(path->peer->station, CONFIRM_AFTER) +
	       2 * path->rtt;
}

static bool suspicion_confirmed(const struct path *path)
{
	return under_suspicion(path) && !path->load.stripes && path->witnessed >= WITNESSES &&
	       path->witnessed_stamp > verdict_due(path);
}

/* Between the first answers on other paths and the last, more of them would tell nothing. */
static bool needs_witnesses(const struct path *path)
{
	return under_suspicion(path) && path_in_use(path) &&
	       (path->witnessed < WITNESSES || path->peer->station->now > verdict_due(path));
}

static bool probes_unanswered(const struct path *path)
{
	const struct peer *peer = path->peer;

	return path_failed_round(path) && peer->heard_stamp > path->round_failed_at &&
	       peer->station->now - path->load.measured_at > settings.probe_timeout;
}

/* Probes pass and stripes do not: their connection is backing off, or the MTU has shrunk. */
static bool stripes_stalled(const struct path *path)
{
	int64_t usual = station_patience(path->peer->station, STALL_AFTER);
	int64_t limit = (usual + 4 * stripe_time(path)) << MIN(path->stalls, 4);

	return path->load.stripes && path->answered_stamp - path->load.progress_at > limit;
}

static bool has_alternative(const struct path *path)
{
	for_each_path (other, path->peer) {
		if (other != path && path_in_use(other) && !path_doubtful(other) && !other->stalls)
			return true;
	}
	return false;
}

/* Probes pass, and writes fail too soon to count as stalled. */
static bool stripes_rejected(const struct path *path)
{
	return path->rejections > REJECTIONS_TOLERATED && has_alternative(path);
}

void health_judge_path(struct path *path)
{
	bool blamable = path_in_use(path) && path->peer->station->now > path->peer->grace_until;

	if (stripes_unanswered(path)) {
		if (blamable)
			suspect(path);
		abandon_stripes(path);
	} else if (stripes_stalled(path)) {
		if (++path->stalls > STALLS_TOLERATED && blamable && has_alternative(path)) {
			take_down(path);
			return;
		}
		abandon_stripes(path);
		path->step = STEP_PROVE;
	} else if (blamable && (probes_unanswered(path) || suspicion_confirmed(path) ||
				stripes_rejected(path))) {
		take_down(path);
	}
}

static bool lately_measured(const struct path *path)
{
	return path_in_use(path) &&
	       path->peer->station->now - path->load.measured_at < SLOW_AFTER / 2;
}

bool health_judge_rates(struct peer *peer)
{
	double best = 0;
	bool changed = false;

	for_each_path (path, peer) {
		if (lately_measured(path))
			best = MAX(best, path->load.rate);
	}
	for_each_path (path, peer) {
		double share = path->slow ? SLOW_UNTIL_ONE_IN : SLOW_BELOW_ONE_IN;
		bool lags = lately_measured(path) && path->load.rate * share < best;
		bool was_slow = path->slow;

		if (!lags || !path->slow_since)
			path->slow_since = lags ? peer->station->now : 0;
		if (lately_measured(path))
			path->slow =
				lags && (was_slow ||
					 path->load.measured_at - path->slow_since > SLOW_AFTER);
		changed |= path->slow != was_slow;
	}
	return changed;
}

bool health_is_worrying(const struct peer *peer)
{
	int64_t now = peer->station->now;
	int64_t patience = station_patience(peer->station, WORRY_AFTER);

	if (stream_busy(&peer->stream) && now - peer->stream.progress_at > patience)
		return true;
	for_each_path (path, peer) {
		if (needs_witnesses(path))
			return true;
		if (path->load.stripes &&
		    now - path->load.progress_at > patience + 2 * stripe_time(path))
			return true;
	}
	return false;
}
