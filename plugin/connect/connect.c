#include "plugin/connect/connect.h"

#include "plugin/connect/handle.h"
#include "plugin/util/random.h"

static struct conn *begin(struct binding *binding, const struct invitation *invitation,
			  void *handle)
{
	struct worker *worker = binding->worker;

	worker_clock_precise(worker);

	struct peer *peer = peer_meet(worker, &invitation->listening);

	if (!peer) {
		log_warn("connect: out of memory, or the handle contradicts an earlier one");
		return NULL;
	}

	struct conn *conn = conn_create(binding, peer, DIRECTION_SEND, random_id());

	if (!conn)
		return NULL;
	conn->handshake.listener = invitation->listener;
	conn->handshake.nonce = invitation->nonce;
	handle_write_bookmark(
		handle, &(struct bookmark){worker->self.worker, conn->id, conn_reference(conn)});
	handshake_begin(conn, STAGE_CREATE);
	return conn;
}

static struct conn *resume(const struct binding *binding, const struct bookmark *bookmark)
{
	const struct worker *worker = binding->worker;
	struct conn *conn = conn_find(worker, bookmark->reference);

	if (bookmark->worker != worker->self.worker ||
	    (conn && conn->id == bookmark->conn && conn->binding != binding))
		log_warn("connect: this copy of the handle has already been used, with another "
			 "communicator, device or thread. Connect with a fresh copy.");
	else if (!conn || conn->id != bookmark->conn || conn->handed_out)
		log_warn("connect: this copy of the handle has already produced a connection. "
			 "Connect again with a fresh copy.");
	else
		return conn;
	return NULL;
}

enum nccl_result connect_find(struct binding *binding, void *handle, struct conn **conn)
{
	struct invitation invitation;
	struct bookmark bookmark;

	switch (handle_read(handle, &invitation, &bookmark)) {
	case HANDLE_INVITATION:
		return (*conn = begin(binding, &invitation, handle)) ? NCCL_OK : NCCL_SYSTEM_ERROR;
	case HANDLE_BOOKMARK:
		return (*conn = resume(binding, &bookmark)) ? NCCL_OK : NCCL_INVALID_ARGUMENT;
	default:
		return NCCL_INVALID_ARGUMENT;
	}
}
