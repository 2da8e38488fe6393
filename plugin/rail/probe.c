#include "plugin/rail/probe.h"

#include "plugin/rail/health.h"
#include "plugin/rail/pairing.h"
#include "plugin/telemetry/observe.h"
#include "plugin/telemetry/slots.h"
#include "plugin/util/settings.h"

/* A connection younger than this cannot have backed off for long, and other paths share it. */
#define SPARE_FRESH_FOR (2 * NS_PER_S)

static enum endpoint attempt_endpoint(const struct path *path)
{
	return path->attempt.step == STEP_SCOUT ? ENDPOINT_SCOUT : path->endpoint;
}

static void report(struct path *path, enum probe_result result)
{
	struct attempt *attempt = &path->attempt;
	struct event event = path_event(path, EVENT_PROBE_RESULT);
	bool routine =
		result == path->result &&
		(attempt->step == STEP_WATCH || path->failures > (unsigned)settings.probe_attempts);

	attempt->open = false;
	event.path.result = (uint8_t)result;
	event.attempt = path->failures + 1;
	event.probe_bytes =
		(uint32_t)(attempt->flags & FLAG_FULL_SIZE ? lane_message_limit(path->rail->lane)
							   : sizeof(struct probe));
	event.duration =
		path->peer->station->now - (attempt->stamp ? attempt->stamp : attempt->began);
	path->rail->counters->probes[result]++;
	observe_event(&event, routine);
}

/*
 * A peer that has never been reached may only be swamped, as a large job starts, and each dial adds
 * to that. So its direct paths take turns at scouting, and the rest wait on their first dial.
 */
static bool has_turn_to_scout(const struct path *path)
{
	unsigned direct = 0, place = 0;

	if (path->peer->answered)
		return true;
	for_each_path (other, path->peer) {
		direct += other->route.kind == ROUTE_DIRECT;
		place += other->route.kind == ROUTE_DIRECT && other < path;
	}
	return !direct ||
	       (path->route.kind == ROUTE_DIRECT && path->failures / 2 % direct == place);
}

/* A scout's dial is cut off with its attempt, so on a swamped host only a lasting one ends. */
static enum probe_step step_after_failure(const struct path *path)
{
	bool scouts = path->was_used || (path->step != STEP_SCOUT && has_turn_to_scout(path));

	return scouts ? STEP_SCOUT : STEP_GREET;
}

static void fail_attempt(struct path *path, enum probe_result result)
{
	report(path, result);
	/* A late answer to an earlier one may have overtaken this attempt's purpose. */
	if (path->attempt.step != path->step)
		return;
	path->result = result;
	path->step = step_after_failure(path);
	path->passed = path->passed && path_in_use(path);
	health_note_failure(path);
}

void probe_begin(struct path *path)
{
	struct peer *peer = path->peer;
	bool settled = path->step == STEP_WATCH && path_in_use(path) && !path->misrouted;

	path->attempt = (struct attempt){
		.open = true,
		.step = path->step,
		.began = peer->station->now,
		.flags = (uint8_t)((path->step == STEP_PROVE ? FLAG_FULL_SIZE : 0) |
				   (path->redialled ? FLAG_REDIALLED : 0) |
				   (settled ? 0 : FLAG_CHECK_ROUTE)),
	};
	path->redialled = false;
	if (!path->unanswered_since)
		path->unanswered_since = peer->station->now;
	if (path->step == STEP_SCOUT)
		rail_refresh(path->rail, ENDPOINT_SCOUT, settings.probe_timeout * 9 / 10);
	if (!settled) {
		peer->station->lively = true;
		path_find_route(path);
	}
	if (path->route.kind == ROUTE_NONE)
		fail_attempt(path, PROBE_UNREACHABLE);
	else
		path_want_errand(path);
}

void probe_expire(struct path *path)
{
	const struct attempt *attempt = &path->attempt;
	const struct station *station = path->peer->station;

	if (!attempt->open ||
	    station->now - attempt->began < station_patience(station, settings.probe_timeout))
		return;
	if (attempt->step == STEP_PROVE && attempt->stamp)
		fail_attempt(path, PROBE_SIZE_LIMITED);
	else if (path->route.kind == ROUTE_DETOUR && !path->was_used)
		fail_attempt(path, PROBE_UNREACHABLE); /* the rail has no route of its own there */
	else
		fail_attempt(path, PROBE_TIMEOUT);
}

int64_t probe_post(struct path *path)
{
	struct attempt *attempt = &path->attempt;
	struct peer *peer = path->peer;
	struct station *station = peer->station;
	struct {
		struct probe probe;
		uint8_t rest[MESSAGE_BYTES_MAX - sizeof(struct probe)];
	} message;
	struct cursor rest = cursor_over(message.rest, sizeof(message.rest));

	if (!attempt->open || attempt->stamp)
		return NEVER;
	if (station->now < attempt->backoff.until)
		return attempt->backoff.until;

	int64_t stamp = station_clock_precise(station);

	message.probe = (struct probe){
		.header = wire_header(MESSAGE_PROBE, station->self.station, peer->id),
		.stamp = stamp,
		.proof = wire_proof(peer->token, stamp, MESSAGE_PROBE),
		.probed_rail = path->remote,
		.endpoint = (uint8_t)attempt_endpoint(path),
	};
	message.probe.header.flags =
		(uint8_t)(attempt->flags | (peer->answered ? 0 : FLAG_INTRODUCED));
	cursor_put_address(&rest, &station->self.rails[path->rail->index].address);
	if (!peer->answered)
		cursor_put_introduction(&rest, &station->self);
	if (attempt->flags & FLAG_FULL_SIZE)
		memset(rest.at, 0, rest.left);

	size_t size = attempt->flags & FLAG_FULL_SIZE ? lane_message_limit(path->rail->lane)
						      : sizeof(message) - rest.left;
	bool posted = path_send(path, attempt_endpoint(path), &message.probe.header, size);

	backoff_note(&attempt->backoff, posted);
	attempt->stamp = posted ? stamp : 0;
	return posted ? NEVER : attempt->backoff.until;
}

void probe_redial(struct path *path)
{
	rail_refresh(path->rail, ENDPOINT_SPARE, SPARE_FRESH_FOR);
	path->endpoint = ENDPOINT_SPARE;
	path->established_on = 0;
}

/* Its detours are then tried only while the peer is silent, and there is nothing to mend. */
static bool has_direct_route(const struct peer *peer, const struct rail *rail)
{
	for_each_path (path, peer) {
		if (path->rail == rail && path->route.kind == ROUTE_DIRECT)
			return true;
	}
	return false;
}

static void warn_of_detour(struct path *path)
{
	struct rail *rail = path->rail;
	struct path_note note = path_describe(path);
	char other[IF_NAMESIZE] = "another";
	struct line who = {0};

	if (path->route.kind != ROUTE_DETOUR || rail->warned_of_detour ||
	    has_direct_route(path->peer, rail))
		return;
	rail->warned_of_detour = true;
	if_indextoname(path->route.interface, other);
	line_add_identity(&who, &path->peer->identity);
	log_warn(
		"wrong_interface: traffic from rail %s (%s) to %s of %s leaves by %s instead. Give "
		"each NIC a subnet of its own, or a source rule: ip rule add from %s table N; ip "
		"route add SUBNET dev %s table N. RAILSCOPE_MATCH_INTERFACE=off uses the path as "
		"it is.",
		note.rail, rail->spec->nic->address, note.peer_rail, who.s, other,
		rail->spec->nic->address, rail->spec->nic->name);
}

/* A small probe has passed, which says nothing yet of large ones. */
static void take_contact(struct path *path)
{
	bool keeps = path->result == PROBE_SIZE_LIMITED &&
		     path->rail->spec->nic->provider->kind == PROVIDER_IP;

	/*
	 * A TCP connection that is stuck behind a full-size probe is kept. It comes free when the
	 * MTU is mended, whereas each new one would leave the peer a socket that never hears its
	 * close.
	 */
	if (path->step == STEP_SCOUT && !keeps) {
		probe_redial(path);
		path->redialled = true;
	}
	path->step = STEP_PROVE;
	probe_begin(path);
}

static void take_verdict(struct path *path, enum probe_result result, bool misrouted, int64_t stamp)
{
	bool news = !path->passed || path->misrouted != misrouted || path->failures;

	path->result = result;
	path->step = STEP_WATCH;
	health_note_answer(path, stamp);
	path->misrouted = misrouted;
	path->passed = true;
	if (result == PROBE_WRONG_INTERFACE)
		warn_of_detour(path);
	if (news)
		pairing_update(path->peer);
}

static bool shows_detour(const struct path *path, const struct probe *reply)
{
	return path->route.kind == ROUTE_DETOUR || reply->header.flags & FLAG_DETOUR;
}

static enum probe_result result_of_answer(bool misrouted)
{
	return misrouted && settings.match_interface != MATCH_OFF ? PROBE_WRONG_INTERFACE
								  : PROBE_OK;
}

static void take_timely_reply(struct path *path, const struct probe *reply)
{
	bool misrouted = shows_detour(path, reply);
	enum probe_result result = result_of_answer(misrouted);
	int64_t rtt = path->peer->station->now - reply->stamp;

	report(path, result);
	histogram_add(&path->rail->counters->probe_rtt, PROBE_RTT_FIRST_NS, (uint64_t)rtt);
	/* A probe that may have sat out an outage would make the next outage slow to find. */
	if (path->state != PATH_DOWN && path->attempt.step != STEP_SCOUT)
		path->rtt = path->rtt ? (3 * path->rtt + rtt) / 4 : rtt;
	if (path->attempt.step != path->step)
		peer_want_check(path->peer);
	else if (path->step == STEP_GREET || path->step == STEP_SCOUT)
		take_contact(path);
	else
		take_verdict(path, result, misrouted, reply->stamp);
}

/*
 * A peer that was paused, or is swamped as a large job starts, answers late over connections that
 * are as good as ever. Only a path that has failed in use must answer in time.
 */
static void take_late_reply(struct path *path, const struct probe *reply)
{
	bool misrouted = path_in_use(path) ? path->misrouted : shows_detour(path, reply);

	if (reply->endpoint != path->endpoint ||
	    reply->stamp <= MAX(path->answered_stamp, path->state_since) ||
	    (path->was_used && !path_in_use(path)))
		return;
	if (path_in_use(path) || reply->header.flags & FLAG_FULL_SIZE) {
		take_verdict(path, result_of_answer(misrouted), misrouted, reply->stamp);
	} else if (!path->passed) {
		path->step = STEP_PROVE;
		path->probe_at = 0;
		peer_want_check(path->peer);
	}
}

static bool answers_attempt(const struct path *path, const struct probe *answer)
{
	return path->attempt.open && path->attempt.stamp && answer->stamp == path->attempt.stamp;
}

static bool take_introduction(struct peer *peer, const struct probe *reply, size_t size)
{
	struct cursor rest = cursor_over(reply + 1, size - sizeof(*reply));
	struct introduction introduction = {.station = peer->id};

	return cursor_get_introduction(&rest, &introduction) &&
	       peer_meet(peer->station, &introduction);
}

bool probe_take_reply(struct path *path, const struct probe *reply, size_t size)
{
	struct peer *peer = path->peer;

	if (reply->stamp > station_clock_precise(peer->station))
		return false;
	if (reply->proof != wire_proof(peer->token, reply->stamp, MESSAGE_REPLY)) {
		if (answers_attempt(path, reply))
			fail_attempt(path, PROBE_WRONG_SERVICE);
		return false;
	}
	if (reply->header.flags & FLAG_INTRODUCED && !take_introduction(peer, reply, size))
		return false;
	if (!stream_take_ack(peer, reply->header.ack))
		return false;
	peer->answered = true;
	peer->wished_interval = reply->idle_seconds * NS_PER_S;
	if (answers_attempt(path, reply))
		take_timely_reply(path, reply);
	else
		take_late_reply(path, reply);
	return true;
}

bool probe_take_rebuff(struct path *path, const struct probe *rebuff)
{
	if (rebuff->result != PROBE_WRONG_SERVICE && rebuff->result != PROBE_VERSION_MISMATCH)
		return false;
	if (answers_attempt(path, rebuff)) {
		station_clock_precise(path->peer->station);
		fail_attempt(path, rebuff->result);
	}
	return true;
}
