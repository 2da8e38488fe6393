#include "plugin/transfer/send.h"

#include "plugin/telemetry/slots.h"
#include "plugin/transfer/deadline.h"
#include "plugin/transfer/stripe.h"

static struct offer *first_with_tag(const struct list *list, int32_t tag)
{
	list_for_each (offer, list, struct offer, link) {
		if (offer->tag == tag)
			return offer;
	}
	return NULL;
}

static void free_offer(struct conn *conn, struct offer *offer)
{
	list_remove(&offer->link);
	pool_put(&conn->hub->offers, offer);
}

static struct offer *add_offer(struct conn *conn, struct list *list, int32_t tag)
{
	struct offer *offer = pool_get(&conn->hub->offers);

	if (!offer) {
		conn_fail(conn, FAILURE_RESOURCES, "out of memory for an advertisement");
		return NULL;
	}
	offer->tag = tag;
	list_append(list, &offer->link);
	return offer;
}

static void update_phase(struct conn *conn)
{
	enum phase waiting = conn->sender.refused ? PHASE_PEER : PHASE_IDLE;

	conn_set_phase(conn, conn->unfinished ? PHASE_WIRE : waiting);
}

static void count_sent(const struct request *request, uint32_t buffer)
{
	struct comm_counters *counters = request->conn->hub->counters;

	counters->sent_bytes += request->sizes[0];
	counters->sent_messages++;
	histogram_add(&counters->message_size, MESSAGE_SIZE_FIRST, request->sizes[0]);
	CONN_TRACE(request->conn, REQUEST_DONE, .bytes = request->sizes[0],
		   .request = request->number, .buffer = buffer, .tag = request->tag);
}

static void send_eagerly(struct request *request, const struct send *send, struct offer *offer)
{
	struct conn *conn = request->conn;
	struct sender *sender = &conn->sender;
	uint32_t buffer = offer ? offer->number : sender->advertised;

	if (offer)
		free_offer(conn, offer);
	else if (add_offer(conn, &sender->ahead, send->tag))
		sender->ahead_count++;
	else
		return;

	struct eager_record *record = stream_add(
		conn_peer(conn), RECORD_EAGER, conn->peer_reference, sizeof(*record) + send->size);

	record->tag = send->tag;
	record->first_buffer = buffer;
	if (send->size)
		memcpy(record + 1, send->data, send->size);
	request->eager = true;
	request->queued_in = conn->hub->station.transmits;
	count_sent(request, buffer);
}

static void announce_size(struct conn *conn, const struct offer *offer, size_t size)
{
	struct size_record *record =
		stream_add(conn_peer(conn), RECORD_SIZE, conn->peer_reference, sizeof(*record));

	record->ticket = offer->ticket;
	record->size = (uint32_t)size;
}

static void send_by_rdma(struct request *request, const struct send *send, struct offer *offer)
{
	struct conn *conn = request->conn;

	if (send->size != offer->capacity)
		announce_size(conn, offer, send->size);
	list_remove(&offer->link);
	request->offer = offer;
	request->data = send->data;
	request->registration = send->registration;
	request->registration->uses++;
	conn->unfinished++;
	stripes_queue(request);
	hub_post(conn->hub);
}

static void release(struct request *request)
{
	request->registration->uses--;
	request->conn->unfinished--;
	free_offer(request->conn, request->offer);
	request->offer = NULL;
}

void send_finish(struct request *request)
{
	count_sent(request, request->offer->number);
	release(request);
	update_phase(request->conn);
}

/* An eager message is copied by the CPU at both ends, which must never touch a GPU's memory. */
static bool goes_eagerly(const struct conn *conn, size_t size, bool from_gpu,
			 const struct offer *offer)
{
	bool to_gpu = offer ? offer->on_gpu : conn->sender.peer_has_gpu;

	return !size || (size <= EAGER_BYTES_MAX && !from_gpu && !to_gpu);
}

static bool can_accept(const struct conn *conn, size_t size, bool from_gpu,
		       const struct offer *offer)
{
	return conn->stage == STAGE_CONNECTED && !conn->peer_gone &&
	       (offer || (goes_eagerly(conn, size, from_gpu, NULL) &&
			  conn->sender.ahead_count < EAGER_CREDITS));
}

bool sender_would_accept(const struct conn *conn)
{
	const struct sender *sender = &conn->sender;

	return can_accept(conn, sender->refused_bytes, sender->refused_from_gpu,
			  first_with_tag(&sender->offers, sender->refused_tag));
}

/*
 * A send that lacks only a credit need not ask, if all the credits are out with its own tag: by the
 * time that its buffer is posted they have filled theirs, and a batch is on its way.
 */
static bool refused_needs_advert(const struct conn *conn)
{
	const struct sender *sender = &conn->sender;

	list_for_each (sent, &sender->ahead, struct offer, link) {
		if (sent->tag != sender->refused_tag)
			return true;
	}
	return !goes_eagerly(conn, sender->refused_bytes, sender->refused_from_gpu, NULL);
}

static void ask_if_kept_waiting(struct conn *conn)
{
	if (!conn->sender.peer_quiet || !conn->sender.refused || !refused_needs_advert(conn))
		return;
	conn->sender.peer_quiet = false;
	stream_add(conn_peer(conn), RECORD_ASK, conn->peer_reference, sizeof(struct record));
}

static void refuse(struct conn *conn, const struct send *send)
{
	struct sender *sender = &conn->sender;

	if (!sender->refused && !conn->unfinished && conn->stage == STAGE_CONNECTED)
		conn->progress_at = conn_now(conn);
	sender->refused = true;
	sender->refused_tag = send->tag;
	sender->refused_from_gpu = registration_on_gpu(send->registration);
	sender->refused_bytes = (uint32_t)send->size;
	if (conn->peer_gone)
		conn_fail_for_peer(conn);
	if (conn->failure)
		return;
	ask_if_kept_waiting(conn);
	update_phase(conn);
}

/* The receiver learns of it by the size, and fails with the same message. */
static void reject_oversize(struct conn *conn, const struct send *send, const struct offer *offer)
{
	announce_size(conn, offer, send->size);
	conn_fail(conn, FAILURE_SIZE_MISMATCH,
		  "a send of %zu bytes with tag %d is larger than its receive of %u bytes. Check "
		  "that all ranks make the same calls, with the same sizes and NCCL settings.",
		  send->size, send->tag, offer->capacity);
}

static struct request *accept_send(struct conn *conn, const struct send *send, struct offer *offer,
				   bool eager)
{
	struct request *request = request_create(conn, 1, send->tag);

	if (!request)
		return NULL;
	request->sizes[0] = (uint32_t)send->size;
	conn->sender.refused = false;
	conn->sender.offer_count -= offer != NULL;
	if (!conn->unfinished)
		conn->progress_at = conn_now(conn);
	CONN_TRACE(conn, REQUEST_POSTED, .bytes = send->size, .request = request->number,
		   .buffer = offer ? offer->number : conn->sender.advertised, .tag = send->tag);
	if (eager)
		send_eagerly(request, send, offer);
	else
		send_by_rdma(request, send, offer);
	if (conn->failure)
		return NULL;
	update_phase(conn);
	return request;
}

static bool is_valid(const struct conn *conn, const struct send *send, bool from_gpu)
{
	if (send->size > TRANSFER_BYTES_MAX) {
		log_warn("isend of %zu bytes: the limit is 1 GiB. Send it in parts.", send->size);
		return false;
	}
	return goes_eagerly(conn, send->size, from_gpu, NULL) ||
	       registration_covers(send->registration, conn, send->data, send->size);
}

enum nccl_result send_post(struct conn *conn, const struct send *send, struct request **request)
{
	bool from_gpu = registration_on_gpu(send->registration);
	bool full = conn->request_count >= SENDS_IN_FLIGHT;
	struct offer *offer = first_with_tag(&conn->sender.offers, send->tag);

	conn->called_at = hub_clock(conn->hub);
	/* NCCL retries a refused send with no test in between, so this call must make progress. */
	if (full || !can_accept(conn, send->size, from_gpu, offer)) {
		hub_attend(conn->hub, false);
		offer = first_with_tag(&conn->sender.offers, send->tag);
	}
	if (!is_valid(conn, send, from_gpu))
		return NCCL_INVALID_ARGUMENT;
	if (full)
		return conn_error(conn);

	bool eager = goes_eagerly(conn, send->size, from_gpu, offer);

	if (!can_accept(conn, send->size, from_gpu, offer))
		refuse(conn, send);
	else if (!eager && send->size > offer->capacity)
		reject_oversize(conn, send, offer);
	else
		*request = accept_send(conn, send, offer, eager);
	if (conn->failure)
		hub_flush(conn->hub);
	return conn_error(conn);
}

void sender_cancel(struct conn *conn)
{
	stripes_cancel(conn);
	list_for_each (request, &conn->requests, struct request, link) {
		if (request->offer)
			release(request);
	}
	list_for_each (offer, &conn->sender.offers, struct offer, link)
		free_offer(conn, offer);
	list_for_each (offer, &conn->sender.ahead, struct offer, link)
		free_offer(conn, offer);
}

bool send_take_keys(struct conn *conn, const struct record *record)
{
	size_t size = conn_peer(conn)->rail_count * sizeof(uint64_t);

	if (record->size != sizeof(*record) + size)
		return false;
	memcpy(conn->sender.keys, record + 1, size);
	return true;
}

bool send_take_advert(struct conn *conn, const struct record *record)
{
	const struct advert_record *advert = (const void *)record;
	struct sender *sender = &conn->sender;
	struct offer *offer = first_with_tag(&sender->ahead, advert->tag);

	if (advert->ticket >= TICKETS_MAX || (record->detail && !sender->peer_has_gpu) ||
	    (!offer && sender->offer_count >= SENDS_IN_FLIGHT))
		return false;
	sender->advertised++;
	if (offer) {
		free_offer(conn, offer);
		sender->ahead_count--;
		return true;
	}
	offer = add_offer(conn, &sender->offers, advert->tag);
	if (!offer)
		return true;
	sender->offer_count++;
	offer->number = sender->advertised - 1;
	offer->capacity = advert->capacity;
	offer->ticket = advert->ticket;
	offer->on_gpu = record->detail == DETAIL_GPU;
	offer->address = advert->address;
	memcpy(offer->keys, sender->keys, conn_peer(conn)->rail_count * sizeof(uint64_t));
	return true;
}

bool send_take_credit(struct conn *conn, const struct record *record)
{
	const struct credit_record *credit = (const void *)record;
	struct sender *sender = &conn->sender;

	for (uint32_t i = 0; i < credit->count; i++) {
		struct offer *sent = first_with_tag(&sender->ahead, credit->tag);

		if (!sent)
			return false;
		free_offer(conn, sent);
		sender->ahead_count--;
		sender->advertised++;
	}
	sender->peer_quiet = record->detail == DETAIL_QUIET;
	ask_if_kept_waiting(conn);
	return true;
}

bool send_take_rekey(struct conn *conn, const struct record *record)
{
	const struct rekey_record *rekey = (const void *)record;

	if (record->detail >= conn_peer(conn)->rail_count)
		return false;
	list_for_each (offer, &conn->sender.offers, struct offer, link) {
		if (offer->ticket == rekey->ticket)
			offer->keys[record->detail] = rekey->key;
	}
	list_for_each (request, &conn->requests, struct request, link) {
		if (request->offer && request->offer->ticket == rekey->ticket)
			request->offer->keys[record->detail] = rekey->key;
	}
	return true;
}
