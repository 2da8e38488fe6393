#include "plugin/protocol/protocol.h"
#include "plugin/util/inlining.h"

static uint32_t number_of(const struct recv_buffer *buffer)
{
	return buffer->request->number + buffer->position;
}

#define TRACE_BUFFER(traced, step, ...) \
	CONN_TRACE((traced)->request->conn, step, .request = number_of(traced), \
		   .buffer = number_of(traced), .tag = (traced)->tag, __VA_ARGS__)

static void update_phase(struct conn *conn)
{
	const struct receiver *receiver = &conn->receiver;
	enum phase waiting =
		receiver->filling || receiver->sender_is_prompt ? PHASE_WIRE : PHASE_PEER;

	conn_set_phase(conn, list_empty(&receiver->buffers) ? PHASE_IDLE : waiting);
}

static void note_promptness(struct conn *conn, bool prompt)
{
	if (prompt != conn->receiver.sender_is_prompt)
		receiver_judge_sender(conn, prompt);
}

static void free_buffer(struct conn *conn, struct recv_buffer *buffer)
{
	if (buffer->registration)
		buffer->registration->uses--;
	conn->receiver.filling -= buffer->arrived != 0;
	list_remove(&buffer->link);
	pool_put(&conn->worker->recv_buffers, buffer);
}

static void finish_buffer(struct recv_buffer *buffer, uint32_t size)
{
	struct request *request = buffer->request;
	struct conn *conn = request->conn;

	assert(request->parts && size <= buffer->capacity);
	TRACE_BUFFER(buffer, REQUEST_DONE, .bytes = size);
	request->sizes[buffer->position] = size;
	comm_count(conn->comm, received_bytes, size);
	comm_count(conn->comm, received_messages, 1);
	conn->progress_at = conn_now(conn);
	conn->unfinished -= !--request->parts;
	conn->binding->messages++;
	conn->binding->unanswered++;
	free_buffer(conn, buffer);
	update_phase(conn);
	binding_update(conn->binding, conn_now(conn));
}

static bool fits(struct recv_buffer *buffer, uint32_t size)
{
	if (size <= buffer->capacity)
		return true;
	conn_fail(
		buffer->request->conn, FAILURE_SIZE_MISMATCH,
		"the peer sent %u bytes with tag %d, and its receive has room for %u bytes. Check "
		"that all ranks make the same calls, with the same sizes and NCCL settings.",
		size, buffer->tag, buffer->capacity);
	return false;
}

/*
 * A GPU may be watching the buffer for flags, which LL keeps in each 8 bytes and LL128 at the end
 * of each 128. NCCL does not always say when, and memcpy keeps no order.
 */
static void copy_in_order(char *to, const uint8_t *from, size_t size)
{
	size_t at = 0;

	for (uint64_t word; (uintptr_t)to % sizeof(word) == 0 && at + sizeof(word) <= size;
	     at += sizeof(word)) {
		memcpy(&word, from + at, sizeof(word));
		__atomic_store_n((uint64_t *)(to + at), word, __ATOMIC_RELEASE);
	}
	for (; at < size; at++)
		__atomic_store_n(to + at, (char)from[at], __ATOMIC_RELEASE);
}

static void fill_buffer(struct recv_buffer *buffer, const void *bytes, uint32_t size)
{
	assert(!size || !registration_on_gpu(buffer->registration));
	copy_in_order(buffer->data, bytes, size);
	finish_buffer(buffer, size);
}

static void free_unexpected(struct conn *conn, struct unexpected *message)
{
	list_remove(&message->link);
	conn->receiver.unexpected_count--;
	pool_put(&conn->worker->unexpected, message);
}

OFF_DATA_PATH static void match_unexpected(struct conn *conn, struct recv_buffer *buffer)
{
	list_for_each (message, &conn->receiver.unexpected, struct unexpected, link) {
		if (message->tag != buffer->tag)
			continue;
		if (fits(buffer, message->size))
			fill_buffer(buffer, message->bytes, message->size);
		free_unexpected(conn, message);
		return;
	}
}

OFF_DATA_PATH static void tell_keys(struct conn *conn, const struct region *region)
{
	struct control *keys =
		channel_add(conn->peer, CONTROL_KEYS, conn->peer_reference,
			    sizeof(*keys) + conn->worker->rail_count * sizeof(uint64_t));

	for_each_rail (rail, conn->worker)
		((uint64_t *)(keys + 1))[rail->index] = region_key(region, rail->index);
	conn->receiver.keys_known = region->number;
}

/* Even a buffer that is filled at once gets one: that returns the sender's credit. */
static void tell_cts(struct conn *conn, const struct recv_buffer *buffer)
{
	const struct region *region = buffer->registration ? buffer->registration->region : NULL;
	const struct nic *nic = conn->worker->rails[0].spec->nic;
	int64_t delay_until = ack_expected_by(conn);

	if (region && region->number != conn->receiver.keys_known)
		tell_keys(conn, region);

	struct control_cts *cts = channel_add_delayed(conn->peer, CONTROL_CTS, conn->peer_reference,
						      sizeof(*cts), delay_until);

	cts->control.detail = region && region->range.on_gpu ? DETAIL_GPU : 0;
	cts->address = region ? nic_remote_address(nic, region->range.base, buffer->data) : 0;
	cts->capacity = buffer->capacity;
	cts->tag = buffer->tag;
	cts->recv_id = pool_tag(buffer)->index;
	TRACE_BUFFER(buffer, REQUEST_ADVERTISED, .bytes = buffer->capacity);
}

static void post_buffer(struct request *request, const struct receive *receive, uint8_t position)
{
	struct conn *conn = request->conn;
	struct recv_buffer *buffer = pool_get(&conn->worker->recv_buffers);

	if (!buffer) {
		conn_fail(conn, FAILURE_RESOURCES,
			  "out of memory, or past the limit of %d posted receive buffers for a "
			  "worker. Use fewer channels (NCCL_MAX_P2P_NCHANNELS), smaller "
			  "communicators, or more workers (RAILSCOPE_WORKERS).",
			  RECV_IDS_MAX);
		return;
	}
	buffer->request = request;
	buffer->capacity = (uint32_t)MIN(receive->sizes[position], TRANSFER_BYTES_MAX);
	buffer->registration = buffer->capacity ? receive->registrations[position] : NULL;
	buffer->data = receive->data[position];
	buffer->tag = receive->tags[position];
	buffer->position = position;
	buffer->size = buffer->arrived = 0;
	if (buffer->registration)
		buffer->registration->uses++;
	request->sizes[position] = buffer->capacity;
	list_append(&conn->receiver.buffers, &buffer->link);
	TRACE_BUFFER(buffer, REQUEST_POSTED, .bytes = buffer->capacity);
	tell_cts(conn, buffer);
	if (conn->receiver.unexpected_count)
		match_unexpected(conn, buffer);
}

static bool is_valid(const struct conn *conn, const struct receive *receive)
{
	for (int i = 0; i < receive->count; i++) {
		if (receive->sizes[i] &&
		    !registration_covers(receive->registrations ? receive->registrations[i] : NULL,
					 conn, receive->data[i], receive->sizes[i]))
			return false;
	}
	return true;
}

enum nccl_result receive_post(struct conn *conn, const struct receive *receive,
			      struct request **posted)
{
	if (!is_valid(conn, receive))
		return NCCL_INVALID_ARGUMENT;
	if (conn->failure || conn->request_count >= NCCL_RECEIVES_IN_FLIGHT)
		return conn_error(conn);

	struct request *request = request_create(conn, (uint8_t)receive->count, receive->tags[0]);

	if (!request)
		return conn_error(conn);
	request->parts = request->count;
	for (uint8_t i = 0; i < request->count && !conn->failure; i++)
		post_buffer(request, receive, i);
	if (conn->peer_gone && !list_empty(&conn->receiver.buffers))
		conn_fail_for_peer(conn);
	/* A receive that meets too large a message fails in its test, whichever came first. */
	if (conn->failure && conn->failure != FAILURE_SIZE_MISMATCH)
		return conn_error(conn);
	update_phase(conn);
	*posted = request;
	return NCCL_OK;
}

bool receiver_cancel(struct conn *conn)
{
	bool revokes = false;

	list_for_each (buffer, &conn->receiver.buffers, struct recv_buffer, link) {
		revokes |= buffer->capacity && !conn->paused;
		free_buffer(conn, buffer);
	}
	list_for_each (message, &conn->receiver.unexpected, struct unexpected, link)
		free_unexpected(conn, message);
	flushes_cancel(conn);
	if (revokes)
		revoke_all_rails(conn->peer);
	return revokes;
}

static bool keep_unexpected(struct conn *conn, const struct control_eager *eager, uint32_t size)
{
	if (conn->receiver.unexpected_count >= EAGER_CREDITS ||
	    (size && !conn->worker->gpu.no_direct))
		return false;

	struct unexpected *message = pool_get(&conn->worker->unexpected);

	if (!message) {
		conn_fail(conn, FAILURE_RESOURCES, "out of memory for an early message");
		return true;
	}
	message->tag = eager->tag;
	message->size = size;
	memcpy(message->bytes, eager + 1, size);
	list_append(&conn->receiver.unexpected, &message->link);
	conn->receiver.unexpected_count++;
	ack_eager(conn);
	return true;
}

bool receive_take_eager(struct conn *conn, const struct control *control, struct rail *rail)
{
	const struct control_eager *eager = (const void *)control;
	uint32_t size = control->size - (uint32_t)sizeof(*eager);

	if (size > EAGER_BYTES_MAX)
		return false;
	rail->counters->received_bytes += size;
	rail->counters->received_messages++;
	note_promptness(conn, false);
	list_for_each (buffer, &conn->receiver.buffers, struct recv_buffer, link) {
		if (buffer->tag != eager->tag ||
		    serial_before(number_of(buffer), eager->first_buffer))
			continue;
		if (buffer->arrived || buffer->size ||
		    (size && registration_on_gpu(buffer->registration)))
			return false;
		if (fits(buffer, size)) {
			ack_eager(conn);
			fill_buffer(buffer, eager + 1, size);
		}
		return true;
	}
	return keep_unexpected(conn, eager, size);
}

static bool is_written(const struct recv_buffer *buffer)
{
	return buffer->size && buffer->arrived &&
	       buffer->arrived == stripe_count(buffer->size, buffer->shift);
}

static void finish_if_written(struct recv_buffer *buffer)
{
	if (!is_written(buffer))
		return;
	buffer->highest_rail->counters->received_bytes +=
		stripe_length(buffer->size, buffer->shift, buffer->highest);
	finish_buffer(buffer, buffer->size);
}

bool receive_take_size(struct conn *conn, const struct control *control)
{
	const struct control_size *told = (const void *)control;
	struct recv_buffer *buffer = pool_at(&conn->worker->recv_buffers, told->recv_id);

	if (!buffer || buffer->request->conn != conn || buffer->size || !told->size ||
	    (buffer->arrived && buffer->highest >= stripe_count(told->size, buffer->shift)))
		return false;
	if (fits(buffer, told->size)) {
		buffer->size = told->size;
		ack_size(conn, !is_written(buffer));
		finish_if_written(buffer);
	}
	return true;
}

static bool is_expected(const struct recv_buffer *buffer, struct stripe_id id)
{
	uint32_t size = buffer->size ? buffer->size : buffer->capacity;

	if (id.index >= stripe_count(size, id.shift) || (id.whole && size != buffer->capacity))
		return false;
	return !buffer->arrived ||
	       (id.shift == buffer->shift && !(buffer->seen[id.index / 64] >> id.index % 64 & 1));
}

/* Each stripe below the highest is full, so its bytes are counted without the message's size. */
static void count_stripe(struct recv_buffer *buffer, uint16_t index, struct rail *rail)
{
	struct rail *full = rail;

	if (!buffer->arrived || index > buffer->highest) {
		full = buffer->arrived ? buffer->highest_rail : NULL;
		buffer->highest = index;
		buffer->highest_rail = rail;
	}
	if (full)
		full->counters->received_bytes += stripe_unit(buffer->shift);
	buffer->seen[index / 64] |= UINT64_C(1) << index % 64;
	buffer->arrived++;
}

static void note_write(const struct recv_buffer *buffer, struct rail *rail)
{
	struct receiver *receiver = &buffer->request->conn->receiver;

	rail->counters->received_messages++;
	if (registration_on_gpu(buffer->registration)) {
		receiver->gpu_rails |= 1U << rail->index;
		receiver->gpu_writes[rail->index]++;
	}
}

static bool take_sized(struct rail *rail, uint32_t immediate)
{
	struct recv_buffer *buffer = pool_at(&rail->worker->recv_buffers, sized_recv_id(immediate));
	uint32_t size = sized_bytes(immediate);

	if (!buffer || buffer->arrived || buffer->size || size > buffer->capacity)
		return false;
	note_write(buffer, rail);
	rail->counters->received_bytes += size;
	TRACE_BUFFER(buffer, REQUEST_STRIPE_LANDED, .rail = rail->spec->label, .bytes = size);
	ack_stripe(buffer->request->conn, immediate, false);
	note_promptness(buffer->request->conn, sized_is_prompt(immediate));
	finish_buffer(buffer, size);
	return true;
}

OFF_DATA_PATH static bool take_placed(struct rail *rail, uint32_t immediate)
{
	struct stripe_id id = stripe_id_unpack(immediate);
	struct recv_buffer *buffer = pool_at(&rail->worker->recv_buffers, id.recv_id);

	if (!buffer || !is_expected(buffer, id))
		return false;

	struct conn *conn = buffer->request->conn;

	if (!buffer->arrived) {
		note_promptness(conn, false);
		memset(buffer->seen, 0, sizeof(buffer->seen));
		buffer->shift = id.shift;
		conn->receiver.filling++;
	}
	if (id.whole)
		buffer->size = buffer->capacity;
	note_write(buffer, rail);
	count_stripe(buffer, id.index, rail);
	TRACE_BUFFER(buffer, REQUEST_STRIPE_LANDED, .rail = rail->spec->label, .stripe = id.index,
		     .bytes = stripe_length(buffer->size ? buffer->size : buffer->capacity,
					    id.shift, id.index));
	ack_stripe(conn, immediate, !buffer->size);
	conn->progress_at = conn_now(conn);
	update_phase(conn);
	finish_if_written(buffer);
	return true;
}

ON_DATA_PATH bool receive_take_stripe(struct rail *rail, uint32_t immediate)
{
	return is_sized(immediate) ? take_sized(rail, immediate) : take_placed(rail, immediate);
}
