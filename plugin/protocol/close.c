#include "plugin/protocol/protocol.h"

void close_tell(struct peer *peer, uint32_t reference, uint64_t id, enum direction theirs,
		enum failure told)
{
	struct control_close *close = channel_add(peer, CONTROL_CLOSE, reference, sizeof(*close));

	close->control.detail = (uint8_t)told;
	close->conn = id;
	close->direction = theirs;
	channel_hurry(peer);
}

/* The peer hears first, so that it has stopped writing before it learns of the next epoch. */
static void cancel(struct conn *conn, enum failure told)
{
	bool sends = conn->direction == DIRECTION_SEND;

	list_remove(&conn->failed_link);
	if (!conn->peer)
		return;
	if (conn->known_to_peer && (!conn->peer_gone || conn->peer_gone == FAILURE_PEER_LOST))
		close_tell(conn->peer, conn->peer_reference, conn->id,
			   sends ? DIRECTION_RECV : DIRECTION_SEND, told);
	if (sends ? sender_cancel(conn) : receiver_cancel(conn))
		pause_siblings(conn);
	else if (conn->binding->resume_at)
		pause_extend(conn->binding);
	conn->unfinished = 0;
	conn_set_phase(conn, PHASE_IDLE);
}

void conns_cancel_failed(struct worker *worker)
{
	list_for_each (conn, &worker->failed, struct conn, failed_link)
		cancel(conn, conn->failure);
}

/* Closing a registration does not stop a write that has begun. Only the revocation does. */
void conn_deregister(struct registration *registration)
{
	struct conn *conn = registration->conn;

	if (registration->uses)
		conn_fail(conn, FAILURE_ABORTED, "memory was deregistered under a pending request");
	conns_cancel_failed(conn->worker);
	revoke_settle(conn->worker);
	registration_free(registration);
}

/* A handler may call this for a connection that NCCL has never had, which has no registrations. */
void conn_close(struct conn *conn, enum failure told)
{
	if (!conn->failure)
		conn_note_loss(conn, FAILURE_NONE);
	list_remove(&conn->handshake.arrival);
	if (!conn->failure || !list_empty(&conn->failed_link))
		cancel(conn, conn->failure ? conn->failure : told);
	conn_enter(conn, STAGE_CLOSING);
	list_for_each (request, &conn->requests, struct request, link)
		request_free(request);
	list_for_each (registration, &conn->registrations, struct registration, link)
		conn_deregister(registration);
	conn_destroy(conn);
}
