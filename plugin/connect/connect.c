#include "plugin/connect/connect.h"

#include "plugin/connect/handle.h"
#include "plugin/connect/handshake.h"
#include "plugin/util/random.h"

static struct conn *begin(struct hub *hub, const struct invitation *invitation, void *handle)
{
	station_clock_precise(&hub->station);

	struct peer *peer = peer_meet(&hub->station, &invitation->station);

	if (!peer) {
		log_warn("connect: out of memory, or the handle contradicts an earlier one");
		return NULL;
	}

	struct conn *conn = conn_create(hub, peer, DIRECTION_SEND, random_id());

	if (!conn)
		return NULL;
	conn->handshake.listener = invitation->listener;
	conn->handshake.nonce = invitation->nonce;
	handle_write_bookmark(handle, &(struct bookmark){hub->station.self.station, conn->id,
							 conn_reference(conn)});
	handshake_begin(conn, STAGE_CREATE);
	return conn;
}

static struct conn *resume(struct hub *hub, const struct bookmark *bookmark)
{
	struct conn *conn = conn_find(hub, bookmark->reference);

	if (bookmark->station != hub->station.self.station)
		log_warn("connect: this copy of the handle has already been used, with another "
			 "communicator, device or thread. Connect with a fresh copy.");
	else if (!conn || conn->id != bookmark->conn || conn->handed_out)
		log_warn("connect: this copy of the handle has already produced a connection. "
			 "Connect "
			 "again with a fresh copy.");
	else
		return conn;
	return NULL;
}

enum nccl_result connect_step(struct hub *hub, void *handle, enum stage enough, struct conn **made)
{
	struct invitation invitation;
	struct bookmark bookmark;
	enum handle_kind kind = handle_read(handle, &invitation, &bookmark);

	if (kind == HANDLE_BAD)
		return NCCL_INVALID_ARGUMENT;

	struct conn *conn = kind == HANDLE_INVITATION ? begin(hub, &invitation, handle)
						      : resume(hub, &bookmark);

	if (!conn)
		return kind == HANDLE_INVITATION ? NCCL_SYSTEM_ERROR : NCCL_INVALID_ARGUMENT;
	hub_attend(hub, true);
	conn->called_at = conn_now(conn);
	if (!conn->failure && conn->stage >= enough) {
		conn->handed_out = true;
		*made = conn;
	}
	return conn_error(conn);
}
