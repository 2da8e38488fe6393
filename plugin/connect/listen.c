#include "plugin/connect/listen.h"

#include "plugin/connect/handle.h"
#include "plugin/connect/handshake.h"
#include "plugin/util/random.h"

/* The hub's rails have their receive buffers posted already, and all its listeners share them. */
enum nccl_result listener_open(struct hub *hub, void *handle, struct conn **opened)
{
	struct conn *listener = conn_create(hub, NULL, DIRECTION_RECV, random_id());

	if (!listener)
		return NCCL_SYSTEM_ERROR;
	listener->listener.nonce = (uint32_t)random_id();
	handle_write_invitation(handle,
				&(struct invitation){hub->station.self, conn_reference(listener),
						     listener->listener.nonce});
	conn_enter(listener, STAGE_LISTENING);
	listener->handed_out = true;
	*opened = listener;
	return NCCL_OK;
}

bool listener_take_request(struct peer *peer, const struct record *record)
{
	const struct handshake_record *request = (const void *)record;
	struct hub *hub = hub_of(peer->station);
	struct conn *listener = conn_find(hub, record->subject);
	bool open = listener && listener->stage == STAGE_LISTENING &&
		    listener->listener.nonce == request->nonce;
	struct conn *conn = open ? conn_create(hub, peer, DIRECTION_RECV, request->conn) : NULL;

	if (!conn) {
		peer_wake(peer);
		conn_send_close(peer, request->reference, request->conn, DIRECTION_SEND,
				open ? FAILURE_RESOURCES : FAILURE_REFUSED);
		return true;
	}
	conn->peer_reference = request->reference;
	list_append(&listener->listener.arrivals, &conn->handshake.arrival);
	conn_enter(conn, STAGE_RECV_CONN);
	return true;
}

static struct conn *first_arrival(const struct conn *listener)
{
	return list_first(&listener->listener.arrivals, struct conn, handshake.arrival);
}

/* One at a time, so that no connector is told yes whom the caller may never ask for. */
enum nccl_result listener_accept(struct conn *listener, struct conn **accepted)
{
	struct hub *hub = listener->hub;

	hub_attend(hub, true);

	struct conn *conn = first_arrival(listener);

	if (!listener->listener.polled || conn)
		listener->progress_at = hub->station.now;
	listener->listener.polled = !conn;
	listener->called_at = hub->station.now;
	if (!conn)
		return NCCL_OK;

	conn->called_at = hub->station.now;
	if (conn->stage == STAGE_RECV_CONN) {
		handshake_begin(conn, STAGE_SEND_RESP);
		hub_flush(hub);
		return NCCL_OK;
	}
	if (conn->stage == STAGE_CONNECTED) {
		list_remove(&conn->handshake.arrival);
		conn->handed_out = true;
		*accepted = conn;
	}
	return conn_error(conn);
}

void listener_close(struct conn *listener)
{
	list_for_each (conn, &listener->listener.arrivals, struct conn, handshake.arrival)
		conn_close(conn, FAILURE_REFUSED);
	conn_close(listener, FAILURE_NONE);
}
