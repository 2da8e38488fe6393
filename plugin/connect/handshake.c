#include "plugin/connect/connect.h"

static bool has_path(struct conn *conn)
{
	return conn->peer->channel.path;
}

/* A peer that came later has missed the news, and could take the fault for its own. */
static void tell_lost_links(struct peer *peer)
{
	for_each_rail (rail, peer->worker) {
		if (rail->iface && rail->spec->nic->down)
			channel_tell(peer, CONTROL_LINK_DOWN, 0, rail->index);
	}
}

static void post_half(struct conn *conn, enum control_type type, uint32_t subject)
{
	tell_lost_links(conn->peer);

	struct control_handshake *half = channel_add(conn->peer, type, subject, sizeof(*half));

	half->control.detail = conn->worker->gpu.no_direct ? 0 : DETAIL_GPU;
	half->conn = conn->id;
	half->reference = conn_reference(conn);
	half->nonce = conn->handshake.nonce;
	conn->handshake.mark = channel_hurry(conn->peer);
}

static bool post_request(struct conn *conn)
{
	conn->known_to_peer = true;
	post_half(conn, CONTROL_REQUEST, conn->handshake.listener);
	return true;
}

static bool post_response(struct conn *conn)
{
	if (!has_path(conn))
		return false;
	revoke_announce_targets(conn->peer);
	post_half(conn, CONTROL_RESPONSE, conn->peer_reference);
	return true;
}

static bool peer_has_our_half(struct conn *conn)
{
	return !channel_holds(&conn->peer->channel, conn->handshake.mark);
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
	list_append(&conn->peer->handshakes, &conn->handshake.link);
	conn_enter(conn, first);
	advance(conn);
}

void handshakes_advance(struct peer *peer)
{
	list_for_each (conn, &peer->handshakes, struct conn, handshake.link)
		advance(conn);
}

static bool is_end(const struct conn *conn, const struct peer *peer, uint64_t id,
		   uint32_t direction)
{
	return conn && conn->peer == peer && conn->id == id && conn->direction == direction;
}

bool handshake_take_response(struct peer *peer, const struct control *control)
{
	const struct control_handshake *response = (const void *)control;
	struct conn *conn = conn_find(peer->worker, control->subject);

	/* If this end has been closed meanwhile, word of that is on its way. */
	if (!is_end(conn, peer, response->conn, DIRECTION_SEND))
		return true;
	if (conn->handshake.answered)
		return false;
	conn->handshake.answered = true;
	conn->sender.peer_has_gpu = control->detail == DETAIL_GPU;
	conn->peer_reference = response->reference;
	advance(conn);
	return true;
}

static struct conn *find_closed(struct peer *peer, const struct control_close *close)
{
	struct conn *named = conn_find(peer->worker, close->control.subject);

	if (is_end(named, peer, close->conn, close->direction))
		return named;
	if (close->control.subject)
		return NULL;
	list_for_each (conn, &peer->conns, struct conn, peer_link) {
		if (is_end(conn, peer, close->conn, close->direction))
			return conn;
	}
	return NULL;
}

void handshake_take_close(struct peer *peer, const struct control *control)
{
	struct conn *conn = find_closed(peer, (const void *)control);

	if (!conn)
		return;
	if (control->detail == FAILURE_PEER_TIMEOUT)
		deadline_follow_peer(conn);
	/* A caller that never had it need not hear that the connector has given up. */
	if (conn->direction == DIRECTION_RECV && conn->stage < STAGE_CONNECTED)
		conn_close(conn, FAILURE_NONE);
	else if (control->detail == FAILURE_RESOURCES && conn->stage < STAGE_CONNECTED)
		conn_fail(conn, FAILURE_REFUSED,
			  "it is at the limit of %d connections and listeners for a communicator "
			  "and device, or out of memory. Look at its log.",
			  CONNS_MAX);
	else
		conn_lose_peer(conn, control->detail == FAILURE_REFUSED ? FAILURE_REFUSED
									: FAILURE_PEER_CLOSED);
}
