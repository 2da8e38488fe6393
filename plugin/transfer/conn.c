#include "plugin/transfer/conn.h"

#include <assert.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "plugin/telemetry/observe.h"
#include "plugin/transfer/receive.h"
#include "plugin/transfer/send.h"
#include "plugin/transfer/wait.h"

#define TO(stage) (1U << (stage))
#define OR_ENDS	  (TO(STAGE_FAILED) | TO(STAGE_CLOSING))

static const uint32_t legal_moves[STAGE_COUNT] = {
	[STAGE_NONE] = TO(STAGE_CREATE) | TO(STAGE_LISTENING) | TO(STAGE_RECV_CONN),
	[STAGE_CREATE] = TO(STAGE_PROBE),
	[STAGE_PROBE] = TO(STAGE_SEND_CONN) | OR_ENDS,
	[STAGE_SEND_CONN] = TO(STAGE_CONN_REQ_PENDING),
	[STAGE_CONN_REQ_PENDING] = TO(STAGE_CONN_RESP_PENDING) | OR_ENDS,
	[STAGE_CONN_RESP_PENDING] = TO(STAGE_CONNECTED) | OR_ENDS,
	[STAGE_LISTENING] = TO(STAGE_CLOSING),
	[STAGE_RECV_CONN] = TO(STAGE_SEND_RESP) | OR_ENDS,
	[STAGE_SEND_RESP] = TO(STAGE_RESP_PENDING) | OR_ENDS,
	[STAGE_RESP_PENDING] = TO(STAGE_CONNECTED) | OR_ENDS,
	[STAGE_CONNECTED] = OR_ENDS,
	[STAGE_FAILED] = TO(STAGE_CLOSING),
	[STAGE_CLOSING] = TO(STAGE_CLOSED),
};

static void init_role(struct conn *conn)
{
	if (!conn->partner) {
		list_init(&conn->listener.arrivals);
	} else if (conn->direction == DIRECTION_SEND) {
		list_init(&conn->sender.offers);
		list_init(&conn->sender.ahead);
	} else {
		list_init(&conn->receiver.slots);
		list_init(&conn->receiver.held);
	}
}

static void warn_of_no_room(const struct hub *hub)
{
	const char *device = hub->station.device->name;

	if (hub->conns.free || hub->conns.count < CONNS_MAX)
		log_warn("cannot make a connection on device %s: out of memory", device);
	else
		log_warn("cannot make a connection on device %s: communicator 0x%" PRIx64
			 " is at the limit of %d connections and listeners on a device. Use fewer "
			 "channels (NCCL_MAX_NCHANNELS, NCCL_MAX_P2P_NCHANNELS), or smaller "
			 "communicators.",
			 device, hub->station.comm, CONNS_MAX);
}

struct conn *conn_create(struct hub *hub, struct peer *peer, enum direction direction, uint64_t id)
{
	struct partner *partner = peer ? partner_of(peer) : NULL;
	struct conn *conn = partner || !peer ? pool_get(&hub->conns) : NULL;
	int64_t now = station_clock_precise(&hub->station);

	if (!conn) {
		warn_of_no_room(hub);
		return NULL;
	}
	memset(conn, 0, sizeof(*conn));
	conn->hub = hub;
	conn->partner = partner;
	conn->direction = direction;
	conn->id = id;
	conn->called_at = conn->stage_since = now;
	list_init(&conn->requests);
	list_init(&conn->registrations);
	list_init(&conn->handshake.link);
	list_init(&conn->handshake.arrival);
	list_init(&conn->partner_link);
	init_role(conn);
	list_append(&hub->conn_list, &conn->hub_link);
	if (peer) {
		list_append(&partner->conns, &conn->partner_link);
		peer_hold(peer);
	}
	return conn;
}

struct conn *conn_find(const struct hub *hub, uint32_t reference)
{
	struct conn *conn = pool_at(&hub->conns, reference % CONNS_MAX);

	return conn && conn_reference(conn) == reference ? conn : NULL;
}

static bool is_handshake(enum stage stage)
{
	return stage != STAGE_NONE && stage < STAGE_CONNECTED;
}

void conn_enter(struct conn *conn, enum stage next)
{
	struct comm_counters *counters = conn->hub->counters;
	uint64_t *gauge = counters->connections[conn->direction];
	int64_t now = station_clock_precise(&conn->hub->station);
	struct event event = {
		.kind = EVENT_CONN_STAGE,
		.comm = conn->hub->station.comm,
		.conn = conn->id,
		.duration = now - conn->stage_since,
		.peer = conn->partner ? conn_peer(conn)->identity
				      : (struct identity){.rank = RANK_UNKNOWN},
		.direction = (uint8_t)conn->direction,
		.from = (uint8_t)conn->stage,
		.to = (uint8_t)next,
		.failure = (uint8_t)conn->failure,
	};

	assert(legal_moves[conn->stage] & TO(next));
	if (conn->stage != STAGE_NONE) {
		gauge[conn->stage]--;
		counters->stage_ns[conn->stage] += (uint64_t)event.duration;
	}
	gauge[next] += next != STAGE_CLOSED;
	if (conn->partner)
		peer_count_wait(conn_peer(conn), is_handshake(next) - is_handshake(conn->stage));
	conn->stage = next;
	conn->stage_since = now;
	if (next != STAGE_FAILED)
		conn->progress_at = now;
	if (next >= STAGE_CONNECTED)
		list_remove(&conn->handshake.link);
	observe_event(&event, false);
}

void conn_change_phase(struct conn *conn, enum phase next)
{
	struct comm_counters *counters = conn->hub->counters;
	uint64_t spent = (uint64_t)(conn_now(conn) - conn->phase_since);

	if (conn->phase == PHASE_PEER)
		counters->peer_wait_ns += spent;
	else if (conn->phase == PHASE_WIRE)
		counters->wire_wait_ns += spent;
	if (conn->partner)
		peer_count_wait(conn_peer(conn),
				(next != PHASE_IDLE) - (conn->phase != PHASE_IDLE));
	conn->phase = next;
	conn->phase_since = conn_now(conn);
}

void conn_send_close(struct peer *peer, uint32_t reference, uint64_t id, enum direction theirs,
		     enum failure told)
{
	struct close_record *record = stream_add(peer, RECORD_CLOSE, reference, sizeof(*record));

	record->record.detail = (uint8_t)told;
	record->conn = id;
	record->direction = theirs;
	stream_hurry(peer);
}

/* The peer hears first, so that it has stopped writing before it learns of the fence's end. */
static void withdraw(struct conn *conn, enum failure told)
{
	bool sends = conn->direction == DIRECTION_SEND;
	bool known_to_peer = !sends || conn->stage > STAGE_SEND_CONN;

	if (!conn->partner || conn->close_sent)
		return;
	conn->close_sent = true;
	if (known_to_peer && (!conn->peer_gone || conn->peer_gone == FAILURE_PEER_LOST))
		conn_send_close(conn_peer(conn), conn->peer_reference, conn->id,
				sends ? DIRECTION_RECV : DIRECTION_SEND, told);
	if (sends)
		sender_cancel(conn);
	else
		receiver_cancel(conn);
	conn_set_phase(conn, PHASE_IDLE);
}

void line_add_conn(struct line *line, const struct conn *conn)
{
	bool sends = conn->direction == DIRECTION_SEND;

	line_add(line, "%s 0x%" PRIx64 " of communicator 0x%" PRIx64,
		 !conn->partner ? "listener"
		 : sends	? "send connection"
				: "receive connection",
		 conn->id, conn->hub->station.comm);
	if (conn->partner) {
		line_add(line, sends ? " to " : " from ");
		line_add_identity(line, &conn_peer(conn)->identity);
	}
}

void conn_fail(struct conn *conn, enum failure failure, const char *format, ...)
{
	struct line subject = {0}, detail;
	va_list arguments;

	if (conn->failure)
		return;
	va_start(arguments, format);
	vsnprintf(detail.s, sizeof(detail.s), format, arguments);
	va_end(arguments);
	line_add_conn(&subject, conn);
	/* An abort is the caller's own doing. */
	log_at(failure == FAILURE_ABORTED ? NCCL_LOG_INFO : NCCL_LOG_WARN, __FILE__, __LINE__,
	       "%s failed in stage %s (%s): %s", subject.s, stage_name(conn->stage),
	       failure_name(failure), detail.s);

	conn->last_wait = conn_wait_reason(conn);
	conn->failure = failure;
	conn->hub->counters->failures[failure]++;
	withdraw(conn, failure);
	conn_enter(conn, STAGE_FAILED);
}

enum nccl_result conn_error(const struct conn *conn)
{
	switch (conn->failure) {
	case FAILURE_NONE:
		return NCCL_OK;
	case FAILURE_SIZE_MISMATCH:
	case FAILURE_ABORTED:
		return NCCL_INVALID_USAGE;
	case FAILURE_RESOURCES:
		return NCCL_SYSTEM_ERROR;
	default:
		return NCCL_REMOTE_ERROR;
	}
}

void conn_close(struct conn *conn, enum failure told)
{
	struct hub *hub = conn->hub;

	list_remove(&conn->handshake.arrival);
	list_remove(&conn->partner_link);
	list_remove(&conn->hub_link);
	withdraw(conn, told);
	conn_enter(conn, STAGE_CLOSING);

	list_for_each (request, &conn->requests, struct request, link)
		request_free(request);
	list_for_each (registration, &conn->registrations, struct registration, link)
		registration_free(registration);
	conn_enter(conn, STAGE_CLOSED);
	if (conn->partner)
		peer_release(conn_peer(conn));
	pool_put(&hub->conns, conn);
}
