#include "plugin/transfer/receive.h"

#include "plugin/transfer/advert.h"
#include "plugin/transfer/deadline.h"
#include "plugin/transfer/fence.h"
#include "plugin/transfer/flush.h"
#include "plugin/transfer/receipt.h"

static void update_phase(struct conn *conn)
{
	enum phase waiting = conn->unfinished ? PHASE_PEER : PHASE_IDLE;

	conn_set_phase(conn, conn->receiver.filling ? PHASE_WIRE : waiting);
}

static void free_slot(struct conn *conn, struct slot *slot)
{
	if (slot->registration)
		slot->registration->uses--;
	conn->receiver.filling -= slot->landed != 0;
	list_remove(&slot->link);
	pool_put(&conn->hub->slots, slot);
}

static void finish_slot(struct slot *slot, uint32_t size)
{
	struct request *request = slot->request;
	struct conn *conn = request->conn;

	TRACE_SLOT(slot, REQUEST_DONE, .bytes = size);
	request->sizes[slot->position] = size;
	conn->hub->counters->received_bytes += size;
	conn->hub->counters->received_messages++;
	conn->progress_at = conn_now(conn);
	conn->unfinished -= !--request->parts;
	free_slot(conn, slot);
	update_phase(conn);
}

static bool fits(struct slot *slot, uint32_t size)
{
	if (size <= slot->capacity)
		return true;
	conn_fail(
		slot->request->conn, FAILURE_SIZE_MISMATCH,
		"the peer sent %u bytes with tag %d, and its receive has room for %u bytes. Check "
		"that all ranks make the same calls, with the same sizes and NCCL settings.",
		size, slot->tag, slot->capacity);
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

static void fill_slot(struct slot *slot, const void *bytes, uint32_t size)
{
	if (!fits(slot, size))
		return;
	copy_in_order(slot->data, bytes, size);
	advert_note_eager(slot->request->conn, slot);
	finish_slot(slot, size);
}

static void free_held(struct conn *conn, struct held *held)
{
	list_remove(&held->link);
	conn->receiver.held_count--;
	pool_put(&conn->hub->held, held);
}

static void fill_from_held(struct conn *conn, struct slot *slot)
{
	list_for_each (held, &conn->receiver.held, struct held, link) {
		if (held->tag != slot->tag)
			continue;
		fill_slot(slot, held->bytes, held->size);
		if (!conn->failure)
			free_held(conn, held);
		return;
	}
}

static void post_slot(struct request *request, const struct receive *receive, uint8_t position)
{
	struct conn *conn = request->conn;
	struct slot *slot = pool_get(&conn->hub->slots);

	if (!slot) {
		conn_fail(conn, FAILURE_RESOURCES,
			  "out of memory, or past the limit of %d posted receive buffers for a "
			  "communicator and device. Use fewer channels (NCCL_MAX_P2P_NCHANNELS), "
			  "or smaller communicators.",
			  TICKETS_MAX);
		return;
	}
	slot->request = request;
	slot->capacity = (uint32_t)MIN(receive->sizes[position], TRANSFER_BYTES_MAX);
	slot->registration = slot->capacity ? receive->registrations[position] : NULL;
	slot->data = receive->data[position];
	slot->tag = receive->tags[position];
	slot->position = position;
	slot->size = slot->landed = 0;
	if (slot->registration)
		slot->registration->uses++;
	request->sizes[position] = slot->capacity;
	list_append(&conn->receiver.slots, &slot->link);
	TRACE_SLOT(slot, REQUEST_POSTED, .bytes = slot->capacity);
	advert_post(conn, slot);
	fill_from_held(conn, slot);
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

static struct request *accept_receive(struct conn *conn, const struct receive *receive)
{
	struct request *request = request_create(conn, (uint8_t)receive->count, receive->tags[0]);

	if (!request)
		return NULL;
	request->parts = request->count;
	if (!conn->unfinished++)
		conn->progress_at = conn_now(conn);
	for (uint8_t i = 0; i < request->count && !conn->failure; i++)
		post_slot(request, receive, i);
	if (conn->peer_gone && !list_empty(&conn->receiver.slots))
		conn_fail_for_peer(conn);
	if (conn->failure) {
		hub_flush(conn->hub);
		/* A receive that met too large a message fails in its test, whichever came first.
		 */
		return conn->failure == FAILURE_SIZE_MISMATCH ? request : NULL;
	}
	update_phase(conn);
	return request;
}

enum nccl_result receive_post(struct conn *conn, const struct receive *receive,
			      struct request **request)
{
	conn->called_at = hub_clock(conn->hub);
	if (!is_valid(conn, receive))
		return NCCL_INVALID_ARGUMENT;
	if (conn->failure || conn->request_count >= NCCL_RECEIVES_IN_FLIGHT) {
		hub_attend(conn->hub, false);
		return conn_error(conn);
	}
	*request = accept_receive(conn, receive);
	return *request ? NCCL_OK : conn_error(conn);
}

void receiver_cancel(struct conn *conn)
{
	list_for_each (slot, &conn->receiver.slots, struct slot, link) {
		if (slot->capacity)
			fence_all_rails(conn->hub);
		free_slot(conn, slot);
	}
	list_for_each (held, &conn->receiver.held, struct held, link)
		free_held(conn, held);
	flushes_cancel(conn);
	conn->unfinished = 0;
}

static bool hold(struct conn *conn, const struct eager_record *eager, uint32_t size)
{
	if (conn->receiver.held_count >= EAGER_CREDITS || (size && !conn->hub->gpu.no_direct))
		return false;

	struct held *held = pool_get(&conn->hub->held);

	if (!held) {
		conn_fail(conn, FAILURE_RESOURCES, "out of memory for an early message");
		return true;
	}
	held->tag = eager->tag;
	held->size = size;
	memcpy(held->bytes, eager + 1, size);
	list_append(&conn->receiver.held, &held->link);
	conn->receiver.held_count++;
	return true;
}

bool receive_take_eager(struct conn *conn, const struct record *record, struct rail *rail)
{
	const struct eager_record *eager = (const void *)record;
	uint32_t size = record->size - (uint32_t)sizeof(*eager);

	if (size > EAGER_BYTES_MAX)
		return false;
	rail->counters->received_bytes += size;
	rail->counters->received_messages++;
	list_for_each (slot, &conn->receiver.slots, struct slot, link) {
		if (slot->tag != eager->tag ||
		    serial_before(slot_number(slot), eager->first_buffer))
			continue;
		if (slot->landed || slot->size || (size && registration_on_gpu(slot->registration)))
			return false;
		fill_slot(slot, eager + 1, size);
		return true;
	}
	return hold(conn, eager, size);
}

static void finish_if_written(struct slot *slot)
{
	if (!slot->size || !slot->landed || slot->landed != stripe_count(slot->size, slot->shift))
		return;
	slot->highest_rail->counters->received_bytes +=
		stripe_length(slot->size, slot->shift, slot->highest);
	finish_slot(slot, slot->size);
}

bool receive_take_size(struct conn *conn, const struct record *record)
{
	const struct size_record *told = (const void *)record;
	struct slot *slot = pool_at(&conn->hub->slots, told->ticket);

	if (!slot || slot->request->conn != conn || slot->size || !told->size ||
	    (slot->landed && slot->highest >= stripe_count(told->size, slot->shift)))
		return false;
	if (fits(slot, told->size)) {
		slot->size = told->size;
		finish_if_written(slot);
	}
	return true;
}

static bool is_expected(const struct slot *slot, struct stripe_id id)
{
	uint32_t size = slot->size ? slot->size : slot->capacity;

	if (id.index >= stripe_count(size, id.shift) || (id.whole && size != slot->capacity))
		return false;
	return !slot->landed ||
	       (id.shift == slot->shift && !(slot->seen[id.index / 64] >> id.index % 64 & 1));
}

/* Every stripe below the highest is full, so its bytes can be counted without the message's size.
 */
static void count_stripe(struct slot *slot, uint16_t index, struct rail *rail)
{
	struct rail *full = rail;

	if (!slot->landed || index > slot->highest) {
		full = slot->landed ? slot->highest_rail : NULL;
		slot->highest = index;
		slot->highest_rail = rail;
	}
	if (full)
		full->counters->received_bytes += stripe_unit(slot->shift);
	rail->counters->received_messages++;
	slot->seen[index / 64] |= UINT64_C(1) << index % 64;
	slot->landed++;
}

bool receive_take_stripe(struct rail *rail, uint32_t data)
{
	struct stripe_id id = stripe_id_unpack(data);
	struct slot *slot = pool_at(&hub_of(rail->station)->slots, id.ticket);

	if (!slot || !is_expected(slot, id))
		return false;

	struct conn *conn = slot->request->conn;

	if (!slot->landed) {
		memset(slot->seen, 0, sizeof(slot->seen));
		slot->shift = id.shift;
		conn->receiver.filling++;
		conn->receiver.eager_run = 0;
	}
	if (id.whole)
		slot->size = slot->capacity;
	if (registration_on_gpu(slot->registration)) {
		conn->receiver.gpu_rails |= 1U << rail->index;
		conn->receiver.gpu_writes[rail->index]++;
	}
	count_stripe(slot, id.index, rail);
	TRACE_SLOT(slot, REQUEST_STRIPE_LANDED, .rail = rail->spec->label, .stripe = id.index,
		   .bytes = stripe_length(slot->size ? slot->size : slot->capacity, id.shift,
					  id.index));
	receipt_send(conn, rail, data);
	conn->progress_at = conn_now(conn);
	update_phase(conn);
	finish_if_written(slot);
	return true;
}
