/* Gives every wait a name, an age and a peer. */
#include "plugin/core/request.h"
#include "plugin/telemetry/survey.h"
#include "plugin/util/settings.h"

/* NCCL polls without pause, so a caller that has been away this long has stopped. */
#define CALLER_AWAY  NS_PER_S
#define LISTED_AFTER NS_PER_S

static const enum wait_reason waits_for[STAGE_COUNT] = {
	[STAGE_PROBE] = WAIT_NO_RAIL_ANSWERS,
	[STAGE_CONN_REQ_PENDING] = WAIT_PEER_SILENT,
	[STAGE_CONN_RESP_PENDING] = WAIT_PEER_NOT_ACCEPTING,
	[STAGE_RECV_CONN] = WAIT_CALLER_NOT_POLLING,
	[STAGE_SEND_RESP] = WAIT_NO_RAIL_ANSWERS,
	[STAGE_RESP_PENDING] = WAIT_PEER_SILENT,
};

static bool caller_is_away(const struct conn *conn)
{
	return conn_now(conn) - conn->called_at >= MIN(CALLER_AWAY, settings.stuck_after);
}

static enum wait_reason listener_wait(const struct conn *conn)
{
	bool expecting = conn->listener.polled && list_empty(&conn->listener.arrivals);

	return expecting && !caller_is_away(conn) ? WAIT_PEER_NOT_CONNECTING : WAIT_NONE;
}

static const struct blocked_send *blocked_send(const struct conn *conn)
{
	bool blocked = conn->direction == DIRECTION_SEND && conn->sender.blocked.waits;

	return blocked ? &conn->sender.blocked : NULL;
}

static enum wait_reason transfer_wait(const struct conn *conn)
{
	const struct blocked_send *blocked = blocked_send(conn);
	bool to_collect =
		!conn->handed_out || conn->request_count > conn->unfinished ||
		(blocked && send_can_start(conn, blocked->size, blocked->from_gpu,
					   first_with_tag(&conn->sender.cts, blocked->tag)));

	if (to_collect && caller_is_away(conn))
		return WAIT_CALLER_NOT_POLLING;
	if (conn->direction == DIRECTION_RECV && conn->unfinished)
		return WAIT_PEER_NOT_SENDING;
	/* An ack needs nothing of the peer's caller, only that the peer be reached. */
	if (conn->unfinished)
		return WAIT_PEER_SILENT;
	return blocked ? WAIT_PEER_NOT_RECEIVING : WAIT_NONE;
}

enum wait_reason conn_wait_reason(const struct conn *conn)
{
	if (conn->stage == STAGE_FAILED)
		return conn->last_wait;
	if (!conn->peer)
		return listener_wait(conn);

	enum wait_reason reason =
		conn->stage == STAGE_CONNECTED ? transfer_wait(conn) : waits_for[conn->stage];
	bool on_peers_caller = reason == WAIT_PEER_NOT_ACCEPTING ||
			       reason == WAIT_PEER_NOT_SENDING || reason == WAIT_PEER_NOT_RECEIVING;

	/* The peer's caller is not at fault while messages do not get through. */
	if (on_peers_caller && (peer_silence(conn->peer) >= settings.probe_timeout ||
				peer_channel_stall(conn->peer) >= settings.probe_timeout))
		return WAIT_PEER_SILENT;
	return reason;
}

int64_t conn_wait_age(const struct conn *conn, enum wait_reason reason)
{
	int64_t since = conn->progress_at;

	return conn_now(conn) -
	       (reason == WAIT_CALLER_NOT_POLLING ? MAX(since, conn->called_at) : since);
}

bool wait_is_listed(int64_t age)
{
	return age >= MIN(LISTED_AFTER, settings.stuck_after);
}

/* NCCL stops polling before it closes, so the age is that of the wait, whatever the caller did. */
void conn_note_loss(const struct conn *conn, enum failure failure)
{
	bool waits = conn_wait_reason(conn) != WAIT_NONE || (!conn->peer && conn->listener.polled);

	if (waits && wait_is_listed(conn_now(conn) - conn->progress_at))
		survey_note_loss(failure == FAILURE_NONE || failure == FAILURE_ABORTED ||
				 failure == FAILURE_PEER_CLOSED);
}

static void describe_request(const struct conn *conn, struct wait *wait)
{
	const struct request *oldest = list_first(&conn->requests, struct request, link);
	const struct blocked_send *blocked = blocked_send(conn);

	list_for_each (request, &conn->requests, struct request, link) {
		if (request->parts && wait->reason != WAIT_CALLER_NOT_POLLING) {
			oldest = request;
			break;
		}
	}
	wait->requests = conn->request_count;
	if (blocked && !conn->unfinished) {
		wait->request = conn->messages;
		wait->request_tag = blocked->tag;
		wait->request_bytes = blocked->size;
	} else if (oldest) {
		wait->request = oldest->number;
		wait->request_tag = oldest->tag;
		wait->request_bytes = oldest->sizes[0];
	}
}

bool conn_is_stuck(const struct conn *conn, int64_t age)
{
	return conn->failure || age >= settings.stuck_after;
}

void conn_describe_wait(const struct conn *conn, enum wait_reason reason, struct wait *wait)
{
	*wait = (struct wait){
		.comm = conn->comm->id,
		.conn = conn->id,
		.peer.rank = RANK_UNKNOWN,
		.age = conn_wait_age(conn, reason),
		.caller_idle = conn_now(conn) - conn->called_at,
		.connections = 1,
		.direction = (uint8_t)conn->direction,
		.stage = (uint8_t)conn->stage,
		.reason = (uint8_t)reason,
		.failure = (uint8_t)conn->failure,
	};
	wait->stuck = conn_is_stuck(conn, wait->age);
	if (!conn->peer)
		return;
	wait->peer = conn->peer->identity;
	wait->peer_silence = peer_silence(conn->peer);
	wait->path_count = peer_describe_paths(conn->peer, wait->paths);
	describe_request(conn, wait);
}
