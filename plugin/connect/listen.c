#include "plugin/connect/connect.h"

#include "plugin/connect/handle.h"
#include "plugin/util/random.h"

/* The worker's rails have their receive buffers posted already, and all its listeners share them.
 */
enum nccl_result listener_open(struct binding *binding, void *handle, struct conn **opened)
{
	struct conn *listener = conn_create(binding, NULL, DIRECTION_RECV, random_id());

	if (!listener)
		return NCCL_SYSTEM_ERROR;
	listener->listener.nonce = (uint32_t)random_id();
	handle_write_invitation(handle, &(struct invitation){binding->worker->self,
							     conn_reference(listener),
							     listener->listener.nonce});
	conn_enter(listener, STAGE_LISTENING);
	listener->handed_out = true;
	*opened = listener;
	return NCCL_OK;
}

void listener_take_request(struct peer *peer, const struct control *control)
{
	const struct control_handshake *request = (const void *)control;
	struct conn *listener = conn_find(peer->worker, control->subject);
	bool open = listener && listener->stage == STAGE_LISTENING &&
		    listener->listener.nonce == request->nonce;
	struct conn *conn =
		open ? conn_create(listener->binding, peer, DIRECTION_RECV, request->conn) : NULL;

	if (!conn) {
		peer_wake(peer);
		close_tell(peer, request->reference, request->conn, DIRECTION_SEND,
			   open ? FAILURE_RESOURCES : FAILURE_REFUSED);
		return;
	}
	conn->known_to_peer = true;
	conn->peer_reference = request->reference;
	list_append(&listener->listener.arrivals, &conn->handshake.arrival);
	conn_enter(conn, STAGE_RECV_CONN);
}

static struct conn *first_arrival(const struct conn *listener)
{
	return list_first(&listener->listener.arrivals, struct conn, handshake.arrival);
}

/* One at a time, so that no connector is told yes whom the caller may never ask for. */
enum nccl_result listener_accept(struct conn *listener, struct conn **accepted)
{
	struct worker *worker = listener->worker;
	struct conn *conn = first_arrival(listener);

	if (!listener->listener.polled || conn)
		listener->progress_at = worker->now;
	listener->listener.polled = !conn;
	listener->called_at = worker->now;
	if (!conn)
		return NCCL_OK;

	conn->called_at = worker->now;
	if (conn->stage == STAGE_RECV_CONN)
		handshake_begin(conn, STAGE_SEND_RESP);
	if (conn->stage == STAGE_CONNECTED) {
		list_remove(&conn->handshake.arrival);
		conn->handed_out = true;
		*accepted = conn;
	}
	return conn_error(conn);
}

void close_conn_or_listener(struct conn *conn)
{
	for (struct conn *arrival; !conn->peer && (arrival = first_arrival(conn));)
		conn_close(arrival, FAILURE_REFUSED);
	conn_close(conn, FAILURE_NONE);
}
