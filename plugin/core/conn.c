#include "plugin/core/conn.h"

#include <stdarg.h>
#include <stdio.h>

#include "plugin/telemetry/observe.h"

/* How long a receiver goes on presuming that a prompt sender's next message is on its way. */
#define PROMPT_FOR NS_PER_S

#define TO(stage) (1U << (stage))
#define OR_ENDS	  (TO(STAGE_FAILED) | TO(STAGE_CLOSING))

__attribute__((unused)) static const uint32_t legal_moves[STAGE_COUNT] = {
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

static void init_lists(struct conn *conn)
{
	list_init(&conn->requests);
	list_init(&conn->registrations);
	list_init(&conn->handshake.link);
	list_init(&conn->handshake.arrival);
	list_init(&conn->peer_link);
	list_init(&conn->failed_link);
	if (!conn->peer) {
		list_init(&conn->listener.arrivals);
	} else if (conn->direction == DIRECTION_SEND) {
		list_init(&conn->sender.cts);
		list_init(&conn->sender.ahead);
		list_init(&conn->sender.unacked);
	} else {
		list_init(&conn->receiver.buffers);
		list_init(&conn->receiver.unexpected);
	}
}

static void warn_of_no_room(const struct binding *binding)
{
	const char *device = binding->worker->device->name;

	if (binding->conn_count < CONNS_MAX)
		log_warn("cannot make a connection on device %s: out of memory, or past the limit "
			 "of %d for a worker (RAILSCOPE_WORKERS)",
			 device, WORKER_CONNS_MAX);
	else
		log_warn("cannot make a connection on device %s: communicator 0x%" PRIx64
			 " is at the limit of %d connections and listeners on a device. Use fewer "
			 "channels (NCCL_MAX_NCHANNELS, NCCL_MAX_P2P_NCHANNELS), or smaller "
			 "communicators.",
			 device, binding->comm->id, CONNS_MAX);
}

/* The rails' gauges count the paths to peers with connections. */
static void count_paths(struct peer *peer, int change)
{
	for_each_path (path, peer) {
		if (path->state != PATH_UNUSED)
			path->rail->counters->paths[path->state] += (uint64_t)change;
	}
}

struct conn *conn_create(struct binding *binding, struct peer *peer, enum direction direction,
			 uint64_t id)
{
	struct worker *worker = binding->worker;
	struct conn *conn = binding->conn_count < CONNS_MAX ? pool_get(&worker->conns) : NULL;

	assert_locked(worker);
	if (!conn) {
		warn_of_no_room(binding);
		return NULL;
	}
	*conn = (struct conn){.worker = worker,
			      .comm = binding->comm,
			      .peer = peer,
			      .direction = direction,
			      .id = id,
			      .binding = binding};
	conn->called_at = conn->stage_since = worker_clock_precise(worker);
	init_lists(conn);
	list_append(&binding->conns, &conn->binding_link);
	binding->conn_count++;
	if (!peer)
		return conn;
	if (!peer_has_conns(peer))
		count_paths(peer, 1);
	list_append(&peer->conns, &conn->peer_link);
	peer_wake(peer);
	return conn;
}

void conn_destroy(struct conn *conn)
{
	assert(list_empty(&conn->requests) && list_empty(&conn->registrations) &&
	       list_empty(&conn->failed_link) && list_empty(&conn->handshake.arrival));
	conn_enter(conn, STAGE_CLOSED);
	list_remove(&conn->binding_link);
	conn->binding->conn_count--;
	list_remove(&conn->peer_link);
	if (conn->peer && !peer_has_conns(conn->peer))
		count_paths(conn->peer, -1);
	pool_put(&conn->worker->conns, conn);
}

struct conn *conn_find(const struct worker *worker, uint32_t reference)
{
	struct conn *conn = pool_at(&worker->conns, reference % WORKER_CONNS_MAX);

	return conn && conn_reference(conn) == reference ? conn : NULL;
}

static void count_wait(const struct conn *conn, bool waited, bool waits)
{
	if (!conn->peer)
		return;
	assert(conn->peer->waits >= waited);
	conn->peer->waits += (unsigned)(waits - waited);
	peer_alert(conn->peer);
}

static bool is_handshake(enum stage stage)
{
	return stage != STAGE_NONE && stage < STAGE_CONNECTED;
}

void conn_enter(struct conn *conn, enum stage next)
{
	int64_t now = worker_clock_precise(conn->worker);
	struct event event = {
		.kind = EVENT_CONN_STAGE,
		.comm = conn->comm->id,
		.conn = conn->id,
		.duration = now - conn->stage_since,
		.peer = conn->peer ? conn->peer->identity : (struct identity){.rank = RANK_UNKNOWN},
		.direction = (uint8_t)conn->direction,
		.from = (uint8_t)conn->stage,
		.to = (uint8_t)next,
		.failure = (uint8_t)conn->failure,
	};

	assert_locked(conn->worker);
	assert(legal_moves[conn->stage] & TO(next));
	if (conn->stage != STAGE_NONE) {
		comm_count(conn->comm, connections[conn->direction][conn->stage], -1);
		comm_count(conn->comm, stage_ns[conn->stage], event.duration);
	}
	comm_count(conn->comm, connections[conn->direction][next], next != STAGE_CLOSED);
	count_wait(conn, is_handshake(conn->stage), is_handshake(next));
	conn->stage = next;
	conn->stage_since = now;
	if (next != STAGE_FAILED)
		conn->progress_at = now;
	if (next >= STAGE_CONNECTED)
		list_remove(&conn->handshake.link);
	observe_event(&event, false);
}

static void book_phase(struct conn *conn, int64_t until)
{
	int64_t spent = MAX(until - conn->phase_since, 0);

	if (conn->phase == PHASE_PEER)
		comm_count(conn->comm, peer_wait_ns, spent);
	else if (conn->phase == PHASE_WIRE)
		comm_count(conn->comm, wire_wait_ns, spent);
	conn->phase_since += spent;
}

void conn_change_phase(struct conn *conn, enum phase next)
{
	bool was_busy = conn->phase != PHASE_IDLE, busy = next != PHASE_IDLE;

	book_phase(conn, conn_now(conn));
	count_wait(conn, was_busy, busy);
	conn->phase = next;
	conn->binding->busy[conn->direction] += (unsigned)(busy - was_busy);
	binding_update(conn->binding, conn_now(conn));
}

void receiver_judge_sender(struct conn *conn, bool prompt)
{
	conn->receiver.sender_is_prompt = prompt;
	if (conn->phase == PHASE_IDLE || conn->receiver.filling)
		return;
	book_phase(conn, conn->progress_at);
	conn->phase = prompt ? PHASE_WIRE : PHASE_PEER;
}

void conn_book_wait(struct conn *conn)
{
	bool presumed = conn->peer && conn->direction == DIRECTION_RECV &&
			conn->receiver.sender_is_prompt && !conn->receiver.filling;

	if (presumed && conn_now(conn) - conn->progress_at < PROMPT_FOR) {
		book_phase(conn, conn->progress_at);
		return;
	}
	if (presumed)
		receiver_judge_sender(conn, false);
	if (conn->phase != PHASE_IDLE)
		conn_change_phase(conn, conn->phase);
}

void line_add_conn(struct line *line, const struct conn *conn)
{
	bool sends = conn->direction == DIRECTION_SEND;

	line_add(line, "%s 0x%" PRIx64 " of communicator 0x%" PRIx64,
		 !conn->peer ? "listener"
		 : sends     ? "send connection"
			     : "receive connection",
		 conn->id, conn->comm->id);
	if (conn->peer) {
		line_add(line, sends ? " to " : " from ");
		line_add_identity(line, &conn->peer->identity);
	}
}

void conn_fail(struct conn *conn, enum failure failure, const char *format, ...)
{
	struct line subject = {0}, detail;
	va_list arguments;

	if (conn->stage > STAGE_CONNECTED)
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
	conn_note_loss(conn, failure);
	conn->failure = failure;
	comm_count(conn->comm, failures[failure], 1);
	conn_enter(conn, STAGE_FAILED);
	list_append(&conn->worker->failed, &conn->failed_link);
}

void conn_fail_for_peer(struct conn *conn)
{
	static const char *const explanations[FAILURE_COUNT] = {
		[FAILURE_PEER_LOST] = ("its host refuses its address on every rail, so its process "
				       "is gone: killed, crashed or exited. Look at its log."),
		[FAILURE_PEER_CLOSED] =
			"it closed its end while there was work for it. Look at its log.",
		[FAILURE_REFUSED] = "its listener is closed, so the handle is out of date.",
		[FAILURE_RESOURCES] = "out of memory for messages to it.",
	};

	conn_fail(conn, conn->peer_gone, "%s", explanations[conn->peer_gone]);
}

enum nccl_result failure_result(enum failure failure)
{
	switch (failure) {
	case FAILURE_SIZE_MISMATCH:
	case FAILURE_ABORTED:
		return NCCL_INVALID_USAGE;
	case FAILURE_RESOURCES:
		return NCCL_SYSTEM_ERROR;
	default:
		return NCCL_REMOTE_ERROR;
	}
}

uint64_t peer_comm_id(const struct peer *peer)
{
	const struct conn *oldest = list_first(&peer->conns, struct conn, peer_link);

	return oldest ? oldest->comm->id : worker_comm_id(peer->worker);
}
