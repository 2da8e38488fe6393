#include "plugin/health/health.h"
#include "plugin/util/settings.h"

/* An older probe endpoint may still be waiting out a dial that it began while the rail was dead. */
#define PROBE_ENDPOINT_FRESH_FOR (200 * NS_PER_MS)

/* Each address that is answered stays in the address vector. */
enum { STRANGERS_MAX = 1024 };

/* One at a time on each rail. */
static void owe_reject(struct rail *rail, const struct probe *probe, const struct address *from,
		       enum probe_result result)
{
	struct worker *worker = rail->worker;
	struct reject *reject = &rail->reject;
	destination to = reject->strangers < STRANGERS_MAX
				 ? worker->transport->resolve(rail->iface, from)
				 : 0;

	if (!to)
		return;
	*reject = (struct reject){
		.to = to,
		.expires = worker->now + settings.probe_timeout,
		/* Signed with the id that was asked for: the prober knows no other. */
		.message = {.header = wire_header(MESSAGE_REJECT, probe->header.to,
						  probe->header.from),
			    .stamp = probe->stamp,
			    .probed_rail = probe->probed_rail,
			    .result = (uint8_t)result},
		.strangers = reject->strangers + (to > reject->last_stranger),
		.last_stranger = MAX(reject->last_stranger, to),
	};
	reject->message.header.rail = probe->probed_rail;
	worker->rejects_due = worker->lively = true;
}

static bool post_reject(struct rail *rail)
{
	struct reject *reject = &rail->reject;

	if (backoff_holds(&reject->backoff))
		return false;

	bool posted = rail->worker->transport->send(
		rail->iface, rail_probe_endpoint(rail, ENDPOINT_PRIMARY), reject->to,
		&reject->message, sizeof(reject->message));

	backoff_note(&reject->backoff, posted);
	return posted;
}

void rejects_post(struct worker *worker)
{
	worker->rejects_due = false;
	for_each_rail (rail, worker) {
		if (worker->now > rail->reject.expires || post_reject(rail))
			rail->reject.expires = 0;
		else
			worker->rejects_due = true;
	}
}

static struct peer *find_prober(struct worker *worker, const struct probe *probe,
				struct cursor *rest)
{
	struct introduction introduction = {.worker = probe->header.from};

	if (!(probe->header.flags & FLAG_INTRODUCED))
		return peer_find(worker, probe->header.from);
	if (!cursor_get_introduction(rest, &introduction))
		return NULL;

	struct peer *peer = peer_meet(worker, &introduction);

	/* It is about to connect, and the response will need a path that we have proven. */
	if (peer)
		peer_wake(peer);
	return peer;
}

static void owe_reply(struct path *path, const struct probe *probe)
{
	struct worker *worker = path->peer->worker;
	struct owed_reply *owed = &path->probe.reply;
	uint8_t flags = probe->header.flags;

	/* One that an old connection has held up must not displace the one that is awaited. */
	if (worker->now <= owed->expires && probe->stamp < owed->stamp)
		return;
	*owed = (struct owed_reply){
		.expires = worker->now + MAX(settings.probe_timeout, NS_PER_S),
		.stamp = probe->stamp,
		.flags = flags & (FLAG_FULL_SIZE | FLAG_INTRODUCED),
		.endpoint = probe->endpoint,
	};
	if (flags & FLAG_CHECK_ROUTE) {
		worker->lively = true;
		path_find_route(path);
		owed->flags |= path->probe.route.kind == ROUTE_DETOUR ? FLAG_DETOUR : 0;
	}
	if (probe->endpoint == ENDPOINT_PROBE) {
		rail_renew_if_older(path->rail, ENDPOINT_PROBE, PROBE_ENDPOINT_FRESH_FOR);
		path_reroute(path);
	}
	if (flags & FLAG_REDIALLED) {
		probe_redial(path);
		/* It has come back to life, so our own probing need not sit out its pause. */
		path->probe.due_at = path->probe.pause = 0;
		peer_want_check(path->peer);
	}
	probe_want_post(path);
}

struct peer *reply_take_probe(struct rail *rail, const struct probe *probe, size_t size)
{
	const struct introduction *self = &rail->worker->self;
	struct cursor rest = cursor_over(probe + 1, size - sizeof(*probe));
	struct address from;

	cursor_get_address(&rest, &from);
	if (rest.overrun)
		return NULL;
	if (probe->header.to == self->worker && probe->header.version != wire_version) {
		owe_reject(rail, probe, &from, PROBE_VERSION_MISMATCH);
		return NULL;
	}
	if (probe->header.to != self->worker || probe->probed_rail != rail->index ||
	    probe->proof != wire_proof(self->token, probe->stamp, MESSAGE_PROBE)) {
		owe_reject(rail, probe, &from, PROBE_WRONG_SERVICE);
		return NULL;
	}

	struct peer *peer = find_prober(rail->worker, probe, &rest);

	if (!peer || probe->header.rail >= peer->rail_count || probe->endpoint > ENDPOINT_PROBE)
		return NULL;

	struct path *path = peer_path(peer, rail->index, probe->header.rail);

	peer_move_rail(peer, path->remote, &from);
	health_presence_seen(&path->health, false, rail->worker->now);
	/* It seemed gone, and evidently is not. */
	if (peer->fate == FAILURE_PEER_LOST) {
		peer->fate = FAILURE_NONE;
		peer_wake(peer);
	}
	/* Our channel to it has ended unannounced, so only silence can end its waits. */
	if (peer->fate != FAILURE_RESOURCES)
		owe_reply(path, probe);
	return peer;
}

int64_t reply_post(struct path *path)
{
	struct owed_reply *owed = &path->probe.reply;
	struct worker *worker = path->peer->worker;
	struct {
		struct probe probe;
		uint8_t rest[sizeof(struct introduction)];
	} message;
	struct cursor rest = cursor_over(message.rest, sizeof(message.rest));

	if (worker->now > owed->expires)
		return NEVER;
	if (worker->now < owed->backoff.until)
		return owed->backoff.until;
	message.probe = (struct probe){
		.header = wire_header(MESSAGE_REPLY, worker->self.worker, path->peer->id),
		.stamp = owed->stamp,
		.proof = wire_proof(worker->self.token, owed->stamp, MESSAGE_REPLY),
		.probed_rail = path->rail->index,
		.endpoint = (uint8_t)owed->endpoint,
		.idle_seconds = (uint8_t)(interval_when_idle(worker) / NS_PER_S),
		.receiving = rails_receiving(worker),
		.intake = (uint16_t)MIN(path->rail->received.rate / INTAKE_UNIT, UINT16_MAX),
	};
	message.probe.header.flags = owed->flags | (path->probe.primary_heard ? FLAG_PRIMARY : 0);
	if (owed->flags & FLAG_INTRODUCED)
		cursor_put_introduction(&rest, &worker->self);

	bool posted =
		path_send(path, owed->endpoint == ENDPOINT_PROBE ? ENDPOINT_PROBE : path->endpoint,
			  &message.probe.header, sizeof(message) - rest.left);

	backoff_note(&owed->backoff, posted);
	if (!posted)
		return owed->backoff.until;
	owed->expires = 0;
	path->probe.primary_heard = false;
	return NEVER;
}
