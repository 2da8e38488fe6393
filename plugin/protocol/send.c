#include "plugin/protocol/protocol.h"
#include "plugin/util/inlining.h"

enum { USUAL_RAILS = 4 }; /* a NIC and its standbys */

static void free_cts(struct conn *conn, struct cts *cts)
{
	list_remove(&cts->link);
	pool_put(&conn->worker->cts, cts);
}

static struct cts *add_cts(struct conn *conn, struct list *list, int32_t tag)
{
	struct cts *cts = pool_get(&conn->worker->cts);

	if (!cts) {
		conn_fail(conn, FAILURE_RESOURCES,
			  "out of memory for a receive buffer of the peer's");
		return NULL;
	}
	cts->tag = tag;
	list_append(list, &cts->link);
	return cts;
}

/* A send is complete only when the peer has all of it, since this process may then end at once. */
static void await_ack(struct request *request)
{
	request->parts++;
	request->conn->sender.unacked_parts++;
	list_append(&request->conn->sender.unacked, &request->unacked);
}

OFF_DATA_PATH static void send_eagerly(struct request *request, const struct send *send,
				       struct cts *cts)
{
	struct conn *conn = request->conn;

	if (cts)
		free_cts(conn, cts);
	else if (add_cts(conn, &conn->sender.ahead, send->tag))
		conn->sender.ahead_count++;
	else
		return;

	struct control_eager *eager = channel_add(conn->peer, CONTROL_EAGER, conn->peer_reference,
						  sizeof(*eager) + send->size);

	eager->tag = send->tag;
	eager->first_buffer = request->buffer;
	if (send->size)
		memcpy(eager + 1, send->data, send->size);
	acks_follow_answer(conn->worker);
	await_ack(request);
}

OFF_DATA_PATH static void tell_size(struct conn *conn, const struct cts *cts, size_t size)
{
	struct control_size *told =
		channel_add(conn->peer, CONTROL_SIZE, conn->peer_reference, sizeof(*told));

	told->recv_id = cts->recv_id;
	told->size = (uint32_t)size;
}

static void send_by_rendezvous(struct request *request, const struct send *send, struct cts *cts)
{
	list_remove(&cts->link);
	request->cts = cts;
	request->data = send->data;
	request->registration = send->registration;
	request->registration->uses++;
	write_start(request);
	if (!request->sized && send->size != cts->capacity) {
		tell_size(request->conn, cts, send->size);
		await_ack(request);
	}
}

static struct request *start(struct conn *conn, const struct send *send, struct cts *cts,
			     bool eager)
{
	struct request *request = request_create(conn, 1, send->tag);

	if (!request)
		return NULL;
	request->parts = 0;
	request->sizes[0] = (uint32_t)send->size;
	request->buffer = cts ? cts->number : conn->sender.next_buffer;
	conn->sender.blocked.waits = false;
	conn->sender.cts_count -= cts != NULL;
	conn->binding->unanswered = 0;
	conn->binding->has_sent = true;
	CONN_TRACE(conn, REQUEST_POSTED, .bytes = send->size, .request = request->number,
		   .buffer = request->buffer, .tag = send->tag);
	if (eager)
		send_eagerly(request, send, cts);
	else
		send_by_rendezvous(request, send, cts);
	sender_update_phase(conn);
	return conn->failure ? NULL : request;
}

static void block(struct conn *conn, const struct send *send, bool from_gpu)
{
	if (!conn->sender.blocked.waits && !conn->unfinished && conn->stage == STAGE_CONNECTED)
		conn->progress_at = conn_now(conn);
	conn->sender.blocked =
		(struct blocked_send){true, from_gpu, send->tag, (uint32_t)send->size};
	if (conn->peer_gone)
		conn_fail_for_peer(conn);
	if (!conn->failure)
		sender_update_phase(conn);
}

/* The receiver learns of it by the size, and fails with the same message. */
OFF_DATA_PATH static void reject_oversize(struct conn *conn, const struct send *send,
					  const struct cts *cts)
{
	tell_size(conn, cts, send->size);
	conn_fail(conn, FAILURE_SIZE_MISMATCH,
		  "a send of %zu bytes with tag %d is larger than its receive of %u bytes. Check "
		  "that all ranks make the same calls, with the same sizes and NCCL settings.",
		  send->size, send->tag, cts->capacity);
}

static bool is_valid(const struct conn *conn, const struct send *send, bool from_gpu)
{
	if (send->size > TRANSFER_BYTES_MAX) {
		log_warn("isend of %zu bytes: the limit is 1 GiB. Send it in parts.", send->size);
		return false;
	}
	return goes_eagerly(&conn->sender, send->size, from_gpu, NULL) ||
	       registration_covers(send->registration, conn, send->data, send->size);
}

enum nccl_result send_post(struct conn *conn, const struct send *send, struct request **request)
{
	bool from_gpu = registration_on_gpu(send->registration);
	struct cts *cts = first_with_tag(&conn->sender.cts, send->tag);
	bool eager = goes_eagerly(&conn->sender, send->size, from_gpu, cts);

	if (!is_valid(conn, send, from_gpu))
		return NCCL_INVALID_ARGUMENT;
	if (conn->request_count >= SENDS_IN_FLIGHT)
		return conn_error(conn);
	if (!send_can_start(conn, send->size, from_gpu, cts))
		block(conn, send, from_gpu);
	else if (!eager && send->size > cts->capacity)
		reject_oversize(conn, send, cts);
	else
		*request = start(conn, send, cts, eager);
	return conn_error(conn);
}

bool sender_cancel(struct conn *conn)
{
	bool renews = writes_cancel(conn);

	list_for_each (request, &conn->requests, struct request, link)
		send_release_memory(request);
	list_init(&conn->sender.unacked);
	list_for_each (cts, &conn->sender.cts, struct cts, link)
		free_cts(conn, cts);
	list_for_each (cts, &conn->sender.ahead, struct cts, link)
		free_cts(conn, cts);
	return renews;
}

bool send_take_keys(struct conn *conn, const struct control *control)
{
	size_t size = conn->peer->rail_count * sizeof(uint64_t);

	if (control->size != sizeof(*control) + size)
		return false;
	memcpy(conn->sender.keys, control + 1, size);
	return true;
}

bool send_take_cts(struct conn *conn, const struct control *control)
{
	const struct control_cts *told = (const void *)control;
	struct sender *sender = &conn->sender;
	struct cts *filled = first_with_tag(&sender->ahead, told->tag);

	if (told->recv_id >= RECV_IDS_MAX || (control->detail && !sender->peer_has_gpu) ||
	    (!filled && sender->cts_count >= SENDS_IN_FLIGHT))
		return false;
	sender->next_buffer++;
	/* An eager message has gone ahead to this buffer, so the CTS only returns its credit. */
	if (filled) {
		free_cts(conn, filled);
		sender->ahead_count--;
		return true;
	}

	struct cts *cts = add_cts(conn, &sender->cts, told->tag);

	if (!cts)
		return true;
	sender->cts_count++;
	cts->number = sender->next_buffer - 1;
	cts->capacity = told->capacity;
	cts->recv_id = told->recv_id;
	cts->on_gpu = control->detail == DETAIL_GPU;
	cts->address = told->address;
	/* A copy of a fixed size needs no call. */
	memcpy(cts->keys, sender->keys, sizeof(uint64_t[USUAL_RAILS]));
	for (unsigned rail = USUAL_RAILS; rail < conn->peer->rail_count; rail++)
		cts->keys[rail] = sender->keys[rail];
	return true;
}

bool send_take_rekey(struct conn *conn, const struct control *control)
{
	const struct control_rekey *rekey = (const void *)control;

	if (control->detail >= conn->peer->rail_count)
		return false;
	list_for_each (cts, &conn->sender.cts, struct cts, link) {
		if (cts->recv_id == rekey->recv_id)
			cts->keys[control->detail] = rekey->key;
	}
	list_for_each (request, &conn->requests, struct request, link) {
		if (request->cts && request->cts->recv_id == rekey->recv_id)
			request->cts->keys[control->detail] = rekey->key;
	}
	writes_want_post(conn->peer);
	return true;
}

bool send_take_ack(struct conn *conn)
{
	struct request *request = list_first(&conn->sender.unacked, struct request, unacked);

	if (!request)
		return false;
	list_remove(&request->unacked);
	conn->sender.unacked_parts--;
	send_finish_part(request);
	return true;
}
