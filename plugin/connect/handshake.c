#include "plugin/connect/handshake.h"

#include "plugin/transfer/deadline.h"
#include "plugin/transfer/fence.h"

static bool has_path(struct conn *conn)
{
	return conn_peer(conn)->stream.control;
}

static void post_half(struct conn *conn, enum record_type type, uint32_t subject)
{
	struct handshake_record *record =
		stream_add(conn_peer(conn), type, subject, sizeof(*record));

	record->record.detail = conn->hub->gpu.no_direct ? 0 : DETAIL_GPU;
	record->conn = conn->id;
	record->reference = conn_reference(conn);
	record->nonce = conn->handshake.nonce;
	conn->handshake.mark = stream_hurry(conn_peer(conn));
}

static bool post_request(struct conn *conn)
{
	post_half(conn, RECORD_REQUEST, conn->handshake.listener);
	return true;
}

static bool post_response(struct conn *conn)
{
	if (!has_path(conn))
		return false;
	fence_announce_targets(conn->partner);
	post_half(conn, RECORD_RESPONSE, conn->peer_reference);
	return true;
}

static bool peer_has_our_half(struct conn *conn)
{
	return stream_delivered(&conn_peer(conn)->stream, conn->handshake.mark);
}

static bool peer_has_accepted(struct conn *conn)
{
	return conn->handshake.answered;
}

static bool at_once(struct conn *conn)
{
	(void)conn;
	return true;
}

/* `run` does a stage's work, and says whether it is over. wait.c names what each waits for. */
static const struct step {
	bool (*run)(struct conn *conn);
	enum stage next;
} steps[STAGE_COUNT] = {
	[STAGE_CREATE] = {at_once, STAGE_PROBE},
	[STAGE_PROBE] = {has_path, STAGE_SEND_CONN},
	[STAGE_SEND_CONN] = {post_request, STAGE_CONN_REQ_PENDING},
	[STAGE_CONN_REQ_PENDING] = {peer_has_our_half, STAGE_CONN_RESP_PENDING},
	[STAGE_CONN_RESP_PENDING] = {peer_has_accepted, STAGE_CONNECTED},

	[STAGE_SEND_RESP] = {post_response, STAGE_RESP_PENDING},
	[STAGE_RESP_PENDING] = {peer_has_our_half, STAGE_CONNECTED},
};

static void advance(struct conn *conn)
{
	while (steps[conn->stage].run && steps[conn->stage].run(conn))
		conn_enter(conn, steps[conn->stage].next);
	/* Only its own RESPONSE moves it on, and thousands may wait so while packets come. */
	if (conn->stage == STAGE_CONN_RESP_PENDING)
		list_remove(&conn->handshake.link);
}

void handshake_begin(struct conn *conn, enum stage first)
{
	list_append(&conn->partner->handshakes, &conn->handshake.link);
	conn_enter(conn, first);
	advance(conn);
}

void handshakes_advance(struct partner *partner)
{
	list_for_each (conn, &partner->handshakes, struct conn, handshake.link)
		advance(conn);
}

static bool is_end(const struct conn *conn, const struct partner *partner, uint64_t id,
		   uint32_t direction)
{
	return conn && conn->partner == partner && conn->id == id && conn->direction == direction;
}

bool handshake_take_response(struct partner *partner, const struct record *record)
{
	const struct handshake_record *response = (const void *)record;
	struct conn *conn = conn_find(partner->hub, record->subject);

	/* If this end has been closed meanwhile, word of that is on its way. */
	if (!is_end(conn, partner, response->conn, DIRECTION_SEND))
		return true;
	if (conn->handshake.answered)
		return false;
	conn->handshake.answered = true;
	conn->sender.peer_has_gpu = record->detail == DETAIL_GPU;
	conn->peer_reference = response->reference;
	advance(conn);
	return true;
}

static struct conn *find_closed(struct partner *partner, const struct close_record *close)
{
	struct conn *named = conn_find(partner->hub, close->record.subject);

	if (is_end(named, partner, close->conn, close->direction))
		return named;
	if (close->record.subject)
		return NULL;
	list_for_each (conn, &partner->conns, struct conn, partner_link) {
		if (is_end(conn, partner, close->conn, close->direction))
			return conn;
	}
	return NULL;
}

bool handshake_take_close(struct partner *partner, const struct record *record)
{
	struct conn *conn = find_closed(partner, (const void *)record);

	if (!conn)
		return true;
	/* A caller that never had it need not hear that the connector has given up. */
	if (conn->direction == DIRECTION_RECV && conn->stage < STAGE_CONNECTED)
		conn_close(conn, FAILURE_NONE);
	else if (record->detail == FAILURE_RESOURCES && conn->stage < STAGE_CONNECTED)
		conn_fail(conn, FAILURE_REFUSED,
			  "it is at the limit of %d connections and listeners for a communicator "
			  "and device, or out of memory. Look at its log.",
			  CONNS_MAX);
	else
		conn_lose_peer(conn, record->detail == FAILURE_REFUSED ? FAILURE_REFUSED
								       : FAILURE_PEER_CLOSED);
	return true;
}
