#include "plugin/health/health.h"
#include "plugin/telemetry/slots.h"
#include "plugin/util/settings.h"

/* A connection younger than this cannot have backed off for long, and other paths share it. */
#define BACKUP_FRESH_FOR (2 * NS_PER_S)
#define REPEAT_INTERVAL	 (250 * NS_PER_MS)
/* A dial takes a healthy peer less than this. */
#define REFUSAL_HARMLESS (20 * NS_PER_MS)

/*
 * A peer that has never been reached may only be swamped, as a large job starts, and each dial adds
 * to that. So its direct paths take turns at redialling, and the rest wait on their first dial.
 */
static bool has_turn_to_redial(const struct path *path)
{
	unsigned direct = 0, place = 0;

	if (path->peer->replied_at)
		return true;
	for_each_path (other, path->peer) {
		direct += other->probe.route.kind == ROUTE_DIRECT;
		place += other->probe.route.kind == ROUTE_DIRECT && other < path;
	}
	return !direct || (path->probe.route.kind == ROUTE_DIRECT &&
			   path->health.lost_probes / 2 % direct == place);
}

/* A redial is cut off with its attempt, so on a swamped host only the lasting dial gets through. */
static enum probe_step step_after_loss(const struct path *path)
{
	bool redials = path->health.was_used || path->state == PATH_DOWN ||
		       (path->probe.step != STEP_REDIAL && has_turn_to_redial(path));

	return redials ? STEP_REDIAL : STEP_GREET;
}

static void end_attempt(struct path *path, enum probe_result result)
{
	report_probe(path, result);
	path->probe.attempt.open = false;
}

static void fail_attempt(struct path *path, enum probe_result result)
{
	end_attempt(path, result);
	/* Another worker has the peer's address by now. */
	if (result == PROBE_WRONG_SERVICE)
		health_presence_seen(&path->health, true, path->peer->worker->now);
	/* A late answer to an earlier one may have overtaken this attempt's purpose. */
	if (path->probe.attempt.step != path->probe.step)
		return;
	path->probe.result = result;
	path->probe.step = step_after_loss(path);
	monitor_probe_lost(path);
}

void probe_want_post(struct path *path)
{
	list_join(&path->peer->worker->probing, &path->probe.link);
	path->peer->worker->probing_at = 0;
}

void probe_begin(struct path *path)
{
	struct worker *worker = path->peer->worker;
	enum probe_step step = path->probe.step;
	bool settled = step == STEP_WATCH && path_in_use(path) && !path->probe.misrouted;

	path->probe.attempt = (struct attempt){
		.open = true,
		.unposted = true,
		.step = step,
		.began = worker->now,
		.flags = (uint8_t)((step == STEP_PROVE ? FLAG_FULL_SIZE : 0) |
				   (path->probe.redialled ? FLAG_REDIALLED : 0) |
				   (settled ? 0 : FLAG_CHECK_ROUTE)),
	};
	path->probe.redialled = false;
	health_probe_sent(&path->health, worker->now);
	if (step == STEP_REDIAL) {
		rail_renew_if_older(path->rail, ENDPOINT_PROBE, settings.probe_timeout * 9 / 10);
		path_reroute(path);
	}
	if (!settled) {
		worker->lively = true;
		path_find_route(path);
	}
	if (path->probe.route.kind == ROUTE_NONE)
		fail_attempt(path, path->probe.route.obstacle ?: PROBE_UNREACHABLE);
	else
		probe_want_post(path);
}

static enum presence ask_presence(struct path *path)
{
	struct peer *peer = path->peer;

	if (!path_destination(path))
		return PRESENCE_UNKNOWN;

	enum presence presence = peer->worker->transport->presence(
		path->rail->iface, path->destination, &peer->rails[path->remote].address);

	if (presence == PRESENCE_REFUSED ||
	    (presence == PRESENCE_LISTENING && path->probe.result != PROBE_WRONG_SERVICE))
		health_presence_seen(&path->health, presence == PRESENCE_REFUSED,
				     peer->worker->now);
	return presence;
}

/* A dead rail or a stopped peer leaves a TCP connection taking posts. A reset one refuses them. */
static bool may_have_lost_peer(const struct path *path)
{
	const struct worker *worker = path->peer->worker;
	int64_t refused_since = path->probe.attempt.backoff.since;

	return path_in_use(path) &&
	       (!worker->caps->byte_stream ||
		(refused_since && worker->now - refused_since > REFUSAL_HARMLESS));
}

/*
 * TCP takes 200 ms to resend a lone segment that a full queue has dropped, and one round trip if
 * others follow it. So a probe is repeated, and silence means more than one unlucky drop. A repeat
 * also finds out that the connection has been reset.
 */
static bool is_due_again(const struct path *path, bool hurried)
{
	const struct worker *worker = path->peer->worker;
	const struct attempt *attempt = &path->probe.attempt;
	bool peer_answers = path->peer->heard_stamp > attempt->posted_at;

	return worker->caps->byte_stream && attempt->stamp && attempt->step == STEP_WATCH &&
	       worker->now - attempt->posted_at >=
		       (hurried && peer_answers ? interval_in_hurry(worker) : REPEAT_INTERVAL);
}

void probe_tend(struct path *path, bool hurried)
{
	struct attempt *attempt = &path->probe.attempt;
	const struct worker *worker = path->peer->worker;

	if (!attempt->open)
		return;
	if (may_have_lost_peer(path))
		ask_presence(path);
	if (worker->now - attempt->began < settings.probe_timeout * worker_stretch(worker)) {
		attempt->unposted |= is_due_again(path, hurried);
		if (attempt->unposted)
			probe_want_post(path);
	} else if (attempt->step == STEP_PROVE && attempt->stamp) {
		fail_attempt(path, PROBE_SIZE_LIMITED);
	} else if (path->probe.route.kind == ROUTE_DETOUR && !path->health.was_used) {
		fail_attempt(path, PROBE_UNREACHABLE); /* the rail has no route of its own there */
	} else {
		fail_attempt(path, PROBE_TIMEOUT);
	}
}

static bool send_probe(struct path *path, int64_t stamp)
{
	const struct attempt *attempt = &path->probe.attempt;
	const struct peer *peer = path->peer;
	const struct introduction *self = &peer->worker->self;
	enum endpoint role = attempt->step == STEP_REDIAL ? ENDPOINT_PROBE : path->endpoint;
	struct {
		struct probe probe;
		uint8_t rest[MESSAGE_BYTES_MAX - sizeof(struct probe)];
	} message;
	struct cursor rest = cursor_over(message.rest, sizeof(message.rest));

	message.probe = (struct probe){
		.header = wire_header(MESSAGE_PROBE, self->worker, peer->id),
		.stamp = stamp,
		.proof = wire_proof(peer->token, stamp, MESSAGE_PROBE),
		.probed_rail = path->remote,
		.endpoint = (uint8_t)role,
	};
	message.probe.header.flags =
		(uint8_t)(attempt->flags | (peer->replied_at ? 0 : FLAG_INTRODUCED));
	cursor_put_address(&rest, &self->rails[path->rail->index].address);
	if (!peer->replied_at)
		cursor_put_introduction(&rest, self);
	if (!(attempt->flags & FLAG_FULL_SIZE))
		return path_send(path, role, &message.probe.header, sizeof(message) - rest.left);
	memset(rest.at, 0, rest.left);
	return path_send(path, role, &message.probe.header, path->rail->iface->message_limit);
}

/* Each endpoint costs the provider memory for good, so none is opened for a rail that is dead. */
static bool is_worth_posting(struct path *path)
{
	struct attempt *attempt = &path->probe.attempt;

	if (attempt->step != STEP_REDIAL || !path->peer->worker->caps->byte_stream)
		return true;
	attempt->reached = attempt->reached || ask_presence(path) == PRESENCE_LISTENING;
	return attempt->reached;
}

int64_t probe_post(struct path *path)
{
	struct attempt *attempt = &path->probe.attempt;
	struct worker *worker = path->peer->worker;

	if (!attempt->open || !attempt->unposted)
		return NEVER;
	if (worker->now < attempt->backoff.until)
		return attempt->backoff.until;

	int64_t now = worker_clock_precise(worker);
	bool posted =
		is_worth_posting(path) && send_probe(path, attempt->stamp ? attempt->stamp : now);

	backoff_note(&attempt->backoff, posted);
	if (!posted)
		return attempt->backoff.until;
	/* The reply says whether this has come, and the path then gives up its backup. */
	if (!attempt->stamp && attempt->step == STEP_WATCH && path->endpoint == ENDPOINT_BACKUP)
		path_send_ack(path, ENDPOINT_PRIMARY, FLAG_PRIMARY);
	attempt->stamp = attempt->stamp ? attempt->stamp : now;
	attempt->posted_at = now;
	attempt->unposted = false;
	return NEVER;
}

void probe_redial(struct path *path)
{
	rail_renew_if_older(path->rail, ENDPOINT_BACKUP, BACKUP_FRESH_FOR);
	path->endpoint = ENDPOINT_BACKUP;
	path->probe.primary_heard = false;
}

/* A small probe has passed, which says nothing yet of large ones. */
static void take_contact(struct path *path)
{
	/* A TCP connection that is stuck behind a full-size probe comes free with the MTU's repair.
	 */
	bool keeps =
		path->probe.result == PROBE_SIZE_LIMITED && path->peer->worker->caps->byte_stream;

	if (path->probe.step == STEP_REDIAL && !keeps) {
		probe_redial(path);
		path->probe.redialled = true;
	}
	health_contact_made(&path->health, path->peer->worker->now);
	path->probe.step = STEP_PROVE;
	probe_begin(path);
}

static enum probe_result result_of_answer(bool misrouted)
{
	return misrouted && settings.match_interface != MATCH_OFF ? PROBE_WRONG_INTERFACE
								  : PROBE_OK;
}

static void take_pass(struct path *path, bool misrouted, int64_t stamp)
{
	path->probe.result = result_of_answer(misrouted);
	path->probe.step = STEP_WATCH;
	if (path->probe.result == PROBE_WRONG_INTERFACE)
		report_detour(path);
	monitor_probe_passed(path, stamp, misrouted);
}

static bool shows_detour(const struct path *path, const struct probe *reply)
{
	return path->probe.route.kind == ROUTE_DETOUR || reply->header.flags & FLAG_DETOUR;
}

static void take_timely_reply(struct path *path, const struct probe *reply)
{
	enum probe_step step = path->probe.attempt.step;
	bool misrouted = shows_detour(path, reply);
	int64_t rtt = path->peer->worker->now - reply->stamp;

	end_attempt(path, result_of_answer(misrouted));
	histogram_add(&path->rail->counters->probe_rtt, PROBE_RTT_FIRST_NS, (uint64_t)rtt);
	if (step != STEP_REDIAL)
		health_rtt_measured(&path->health, rtt);
	if (step == STEP_WATCH)
		monitor_probe_timed(path, rtt, path->probe.attempt.posted_at != reply->stamp);
	if (step == STEP_WATCH && reply->header.flags & FLAG_PRIMARY)
		path->endpoint = ENDPOINT_PRIMARY;
	if (step != path->probe.step)
		peer_want_check(path->peer);
	else if (step == STEP_GREET || step == STEP_REDIAL)
		take_contact(path);
	else
		take_pass(path, misrouted, reply->stamp);
}

/*
 * A peer that was paused, or is swamped as a large job starts, answers late over connections that
 * are as good as ever. Only a path that has failed in use must answer in time.
 */
static void take_late_reply(struct path *path, const struct probe *reply)
{
	const struct health *health = &path->health;
	bool misrouted = path_in_use(path) ? path->probe.misrouted : shows_detour(path, reply);

	if (reply->endpoint != path->endpoint ||
	    reply->stamp <= MAX(health->answered_stamp, path->state_since) ||
	    (health->was_used && !path_in_use(path)))
		return;
	if (path_in_use(path) || reply->header.flags & FLAG_FULL_SIZE) {
		take_pass(path, misrouted, reply->stamp);
	} else if (!health_passed(health)) {
		path->probe.step = STEP_PROVE;
		path->probe.due_at = 0;
		peer_want_check(path->peer);
	}
}

static bool answers_attempt(const struct path *path, const struct probe *answer)
{
	const struct attempt *attempt = &path->probe.attempt;

	return attempt->open && attempt->stamp && answer->stamp == attempt->stamp;
}

static bool take_introduction(struct peer *peer, const struct probe *reply, size_t size)
{
	struct cursor rest = cursor_over(reply + 1, size - sizeof(*reply));
	struct introduction introduction = {.worker = peer->id};

	return cursor_get_introduction(&rest, &introduction) &&
	       peer_meet(peer->worker, &introduction);
}

bool probe_take_reply(struct path *path, const struct probe *reply, size_t size)
{
	struct peer *peer = path->peer;

	if (reply->stamp > worker_clock_precise(peer->worker))
		return false;
	if (reply->proof != wire_proof(peer->token, reply->stamp, MESSAGE_REPLY)) {
		if (answers_attempt(path, reply))
			fail_attempt(path, PROBE_WRONG_SERVICE);
		return false;
	}
	if (reply->header.flags & FLAG_INTRODUCED && !take_introduction(peer, reply, size))
		return false;
	peer->replied_at = peer->worker->now;
	monitor_competition(peer, reply->receiving, reply->stamp);
	peer->intakes[path->remote] = reply->intake;
	peer->wished_interval = reply->idle_seconds * NS_PER_S;
	if (answers_attempt(path, reply))
		take_timely_reply(path, reply);
	else
		take_late_reply(path, reply);
	return true;
}

bool probe_take_reject(struct path *path, const struct probe *reject)
{
	if (reject->result != PROBE_WRONG_SERVICE && reject->result != PROBE_VERSION_MISMATCH)
		return false;
	if (answers_attempt(path, reject)) {
		worker_clock_precise(path->peer->worker);
		fail_attempt(path, reject->result);
	}
	return true;
}
