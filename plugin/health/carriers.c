#include "plugin/health/health.h"

#define READING_INTERVAL (100 * NS_PER_MS)
#define SLOWED_FOR	 (500 * NS_PER_MS)
/* Long enough for the state machine to find the device's own paths slow. */
#define TRIAL_LENGTH	    (health_policy.slow_ns + NS_PER_S)
#define TRIAL_PAUSE_LEAST   (10 * NS_PER_S)
#define TRIAL_PAUSE_LONGEST (3600 * NS_PER_S)

/* With less in flight, a path's rate tells of its latency and not of its link. */
enum { SATURATED_BYTES = 128 * KIB, SLOWED_BELOW_ONE_IN = 10 };

/* Adds its paths that take work. Returns whether they need no help from the next tier. */
static bool enlist(struct peer *peer, enum tier tier, struct path ***tail)
{
	bool suffices = false;

	for_each_path (path, peer) {
		if (path_tier(path) != tier || !path_takes_work(path))
			continue;
		**tail = path;
		*tail = &path->next_carrier;
		suffices |= !path->health.slow && !path->health.refused_epochs &&
			    !peer->targets[path->remote].missing;
	}
	return suffices && !(tier == TIER_OWN && peer->trial.until);
}

/* A slow path stays a carrier, so that its recovery shows in its rate. */
void carriers_choose(struct peer *peer)
{
	struct path **tail = &peer->carriers;
	enum tier last = TIER_OWN;

	while (!enlist(peer, last, &tail) && last < TIER_STANDBY)
		last++;
	*tail = NULL;
	/* While nothing works, each path keeps the part that it had. */
	for_each_path (path, peer) {
		if (peer->carriers)
			path->in_reserve = path_tier(path) > last;
	}
}

/*
 * Traffic that comes in bursts moves little too, but is fast while it lasts. Other peers' traffic
 * at either end slows a path, and shows that its NICs are sound.
 */
static bool has_slowed(struct path *path)
{
	struct peer *peer = path->peer;
	double at_peer = peer->intakes[path->remote] * INTAKE_UNIT;

	meter_read(&path->delivered, path->acked_bytes, peer->worker->now);
	peer->peak_rate = MAX(peer->peak_rate, path->delivered.rate);
	return path->load.bytes >= SATURATED_BYTES &&
	       MAX(MAX(path->load.rate, path->rail->sent.rate), at_peer) * SLOWED_BELOW_ONE_IN <
		       peer->peak_rate;
}

static void begin_trial(struct peer *peer)
{
	struct trial *trial = &peer->trial;

	trial->until = peer->worker->now + TRIAL_LENGTH;
	trial->pause = MAX(MIN(2 * trial->pause, TRIAL_PAUSE_LONGEST), TRIAL_PAUSE_LEAST);
	trial->next_at = trial->until + trial->pause;
	peer_note_change(peer);
}

/* An idle standby has no rate by which the state machine could find another path slow. */
void carriers_watch_speed(struct peer *peer)
{
	struct trial *trial = &peer->trial;
	int64_t now = peer->worker->now;
	bool slowed = true;

	if (trial->until && now > trial->until) {
		trial->until = 0;
		peer_note_change(peer);
	}
	if (!(peer->standby_count || peer->worker->self.standby_count) || !peer->carriers ||
	    now - peer->carriers->delivered.read_at < READING_INTERVAL)
		return;
	for_each_carrier (path, peer) {
		if (!has_slowed(path) || path_tier(path) != TIER_OWN)
			slowed = false;
	}
	if (!slowed || !trial->slowed_at)
		trial->slowed_at = slowed ? now : 0;
	if (slowed && now - trial->slowed_at >= SLOWED_FOR && now >= trial->next_at)
		begin_trial(peer);
}
