#include "plugin/rail/reply.h"

#include "plugin/rail/cadence.h"
#include "plugin/rail/probe.h"
#include "plugin/util/settings.h"

/* A scout that is older may still be waiting out a dial that it began while the rail was dead. */
#define SCOUT_FRESH_FOR (200 * NS_PER_MS)

/* Each address that is answered stays in the address vector. */
enum { STRANGERS_MAX = 1024 };

/* One at a time on each rail. */
static void owe_rebuff(struct rail *rail, const struct probe *probe, const struct address *from,
		       enum probe_result result)
{
	struct station *station = rail->station;
	struct rebuff *rebuff = &station->rebuffs[rail->index];
	destination to = rail->strangers < STRANGERS_MAX ? lane_resolve(rail->lane, from) : 0;

	if (!to)
		return;
	rail->strangers += to > rail->last_stranger;
	rail->last_stranger = MAX(rail->last_stranger, to);
	*rebuff = (struct rebuff){
		.rail = rail,
		.to = to,
		.expires = station->now + settings.probe_timeout,
		/* Signed with the id that was asked for: the prober knows no other. */
		.message = {.header = wire_header(MESSAGE_REBUFF, probe->header.to,
						  probe->header.from),
			    .stamp = probe->stamp,
			    .probed_rail = probe->probed_rail,
			    .result = (uint8_t)result},
	};
	station->rebuffs_due = station->lively = true;
}

static bool post_rebuff(struct rebuff *rebuff)
{
	struct probe *message = &rebuff->message;

	if (backoff_holds(&rebuff->backoff))
		return false;
	message->header.rail = message->probed_rail;

	bool posted = lane_send(rebuff->rail->lane, ENDPOINT_MESSAGES, rebuff->to, message,
				sizeof(*message));

	backoff_note(&rebuff->backoff, posted);
	return posted;
}

void rebuffs_post(struct station *station)
{
	station->rebuffs_due = false;
	for (struct rebuff *rebuff = station->rebuffs;
	     rebuff < station->rebuffs + station->rail_count; rebuff++) {
		if (rebuff->rail && (station->now > rebuff->expires || post_rebuff(rebuff)))
			rebuff->rail = NULL;
		station->rebuffs_due |= rebuff->rail != NULL;
	}
}

static struct peer *find_prober(struct station *station, const struct probe *probe,
				struct cursor *rest)
{
	struct introduction introduction = {.station = probe->header.from};

	if (!(probe->header.flags & FLAG_INTRODUCED))
		return peer_find(station, probe->header.from);
	if (!cursor_get_introduction(rest, &introduction))
		return NULL;

	struct peer *peer = peer_meet(station, &introduction);

	/* It is about to connect, and the response will need a path that we have proven. */
	if (peer)
		peer_wake(peer);
	return peer;
}

static void owe_reply(struct path *path, const struct probe *probe)
{
	struct station *station = path->peer->station;
	uint8_t flags = probe->header.flags;

	/* One that an old connection has held up must not displace the one that is awaited. */
	if (station->now <= path->reply.expires && probe->stamp < path->reply.stamp)
		return;
	path->reply = (struct owed_reply){
		.expires = station->now + MAX(settings.probe_timeout, NS_PER_S),
		.stamp = probe->stamp,
		.flags = flags & (FLAG_FULL_SIZE | FLAG_INTRODUCED),
		.endpoint = probe->endpoint,
	};
	if (flags & FLAG_CHECK_ROUTE) {
		station->lively = true;
		path_find_route(path);
		path->reply.flags |= path->route.kind == ROUTE_DETOUR ? FLAG_DETOUR : 0;
	}
	if (probe->endpoint == ENDPOINT_SCOUT)
		rail_refresh(path->rail, ENDPOINT_SCOUT, SCOUT_FRESH_FOR);
	if (flags & FLAG_REDIALLED) {
		probe_redial(path);
		/* It has come back to life, so our own probing need not sit out its pause. */
		path->probe_at = path->pause = 0;
		peer_want_check(path->peer);
	}
	path_want_errand(path);
}

bool reply_take_probe(struct rail *rail, const struct probe *probe, size_t size)
{
	const struct introduction *self = &rail->station->self;
	struct cursor rest = cursor_over(probe + 1, size - sizeof(*probe));
	struct address from;

	cursor_get_address(&rest, &from);
	if (rest.overrun)
		return false;
	if (probe->header.to == self->station && probe->header.version != wire_version) {
		owe_rebuff(rail, probe, &from, PROBE_VERSION_MISMATCH);
		return false;
	}
	if (probe->header.to != self->station || probe->probed_rail != rail->index ||
	    probe->proof != wire_proof(self->token, probe->stamp, MESSAGE_PROBE)) {
		owe_rebuff(rail, probe, &from, PROBE_WRONG_SERVICE);
		return false;
	}

	struct peer *peer = find_prober(rail->station, probe, &rest);

	if (!peer || probe->header.rail >= peer->rail_count || probe->endpoint > ENDPOINT_SCOUT)
		return false;
	/* It seemed gone, and evidently is not. */
	if (peer->fate == FAILURE_PEER_LOST) {
		peer->fate = FAILURE_NONE;
		peer_wake(peer);
	}
	/* Our stream to it has ended unannounced, so only silence can end its waits. */
	if (peer->fate != FAILURE_RESOURCES)
		owe_reply(peer_path(peer, rail->index, probe->header.rail), probe);
	return true;
}

int64_t reply_post(struct path *path)
{
	struct owed_reply *owed = &path->reply;
	struct station *station = path->peer->station;
	struct {
		struct probe probe;
		uint8_t rest[sizeof(struct introduction)];
	} message;
	struct cursor rest = cursor_over(message.rest, sizeof(message.rest));

	if (station->now > owed->expires)
		return NEVER;
	if (station->now < owed->backoff.until)
		return owed->backoff.until;

	message.probe = (struct probe){
		.header = wire_header(MESSAGE_REPLY, station->self.station, path->peer->id),
		.stamp = owed->stamp,
		.proof = wire_proof(station->self.token, owed->stamp, MESSAGE_REPLY),
		.probed_rail = path->rail->index,
		.endpoint = (uint8_t)owed->endpoint,
		.idle_seconds = (uint8_t)(cadence_idle_interval(station) / NS_PER_S),
	};
	message.probe.header.flags = owed->flags;
	if (owed->flags & FLAG_INTRODUCED)
		cursor_put_introduction(&rest, &station->self);

	bool posted =
		path_send(path, owed->endpoint, &message.probe.header, sizeof(message) - rest.left);

	backoff_note(&owed->backoff, posted);
	if (posted)
		owed->expires = 0;
	return posted ? NEVER : owed->backoff.until;
}
