#include "plugin/health/health.h"
#include "plugin/protocol/protocol.h"
#include "plugin/telemetry/slots.h"
#include "plugin/util/inlining.h"

/* A target that takes no connection for this long is replaced, which starts the dialling over. */
#define DIAL_PATIENCE (2 * NS_PER_S)
/* Other peers' stripes get this long to be acked, before the writer is renewed under them. */
#define DRAIN_LONGEST (25 * NS_PER_MS)
/* A caller that posts this soon after a completion had its message ready. */
#define PROMPT_WITHIN (100 * NS_PER_US)

/* A revocation costs the target's other peers their connections, so each try is given longer. */
enum { DIAL_DOUBLINGS_MAX = 3, RETRIES_PER_CALL = 16 };

static void trace_stripe(const struct stripe *stripe, enum request_stage step)
{
	const struct request *request = stripe->request;

	CONN_TRACE(request->conn, (uint8_t)step, .bytes = stripe->bytes,
		   .rail = stripe->path->rail->spec->label, .request = request->number,
		   .buffer = request->buffer,
		   .stripe = (uint16_t)(stripe->offset / stripe_unit(request->shift)),
		   .tag = request->tag);
}

static bool has_work(const struct peer *peer)
{
	return !list_empty(&peer->writes) || !list_empty(&peer->ready);
}

void writes_want_post(struct peer *peer)
{
	if (has_work(peer))
		list_join(&peer->worker->writing, &peer->writing);
}

/* Its phase is still the one that it had before this send. */
static bool is_prompt(const struct conn *conn)
{
	return conn->phase != PHASE_IDLE || conn_now(conn) - conn->phase_since < PROMPT_WITHIN;
}

void write_start(struct request *request)
{
	struct peer *peer = request->conn->peer;
	uint32_t size = request->sizes[0];
	uint8_t shift = schedule_shift(peer, size);
	uint32_t stripes = stripe_count(size, shift);

	request->shift = shift;
	request->sized = stripes == 1
				 ? sized_pack(request->cts->recv_id, size, is_prompt(request->conn))
				 : 0;
	request->started_at = peer->worker->now;
	request->cut_bytes = 0;
	request->parts += stripes;
	request->conn->sender.unacked_parts += stripes;
	if (!peer->backlog)
		peer->progress_at = peer->large_progress_at = peer->worker->now;
	peer->backlog += size;
	list_append(&peer->writes, &request->queue);
	writes_post(peer);
}

static uint32_t next_immediate(const struct request *request)
{
	if (request->sized)
		return request->sized;
	return stripe_id_pack((struct stripe_id){
		.recv_id = request->cts->recv_id,
		.whole = request->sizes[0] == request->cts->capacity,
		.shift = request->shift,
		.index = (uint16_t)stripe_count(request->cut_bytes, request->shift),
	});
}

/* Cuts the next stripe off the oldest write, and puts it in line. */
static struct stripe *cut_stripe(struct peer *peer)
{
	struct request *request = list_first(&peer->writes, struct request, queue);
	struct stripe *stripe = request ? pool_get(&peer->worker->stripes) : NULL;

	if (request && !stripe)
		conn_fail(request->conn, FAILURE_RESOURCES, "out of memory for a stripe");
	if (!stripe)
		return NULL;
	stripe->request = request;
	stripe->path = NULL;
	stripe->immediate = next_immediate(request);
	stripe->offset = request->cut_bytes;
	stripe->bytes = MIN(stripe_unit(request->shift), request->sizes[0] - stripe->offset);
	stripe->posted = stripe->acked = stripe->abandoned = false;
	list_append(&peer->ready, &stripe->link);
	request->cut_bytes += stripe->bytes;
	if (request->cut_bytes == request->sizes[0])
		list_remove(&request->queue);
	return stripe;
}

static struct stripe *next_stripe(struct peer *peer)
{
	for (;;) {
		struct stripe *stripe = list_first(&peer->ready, struct stripe, link);

		if (!stripe && !(stripe = cut_stripe(peer)))
			return NULL;

		const struct conn *conn = stripe->request->conn;

		if (!conn->paused && !conn->sender.paused_by_peer)
			return stripe;
		list_remove(&stripe->link);
		list_append(&peer->parked, &stripe->link);
	}
}

void writes_unpark(struct peer *peer)
{
	list_for_each (stripe, &peer->parked, struct stripe, link) {
		list_remove(&stripe->link);
		list_append(&peer->ready, &stripe->link);
	}
	writes_want_post(peer);
}

static bool write_stripe(struct stripe *stripe, struct path *path)
{
	const struct request *request = stripe->request;
	const struct transport *transport = path->peer->worker->transport;
	struct rail *rail = path->rail;

	assert(!stripe->posted && !stripe->acked && request->registration->uses);
	if (!path->target)
		path->target =
			transport->resolve(rail->iface, &path->peer->targets[path->remote].address);

	struct iface_write write = {
		.to = path->target,
		.from = request->data + stripe->offset,
		.size = stripe->bytes,
		.memory = &request->registration->region->rails[rail->index],
		.address = request->cts->address + stripe->offset,
		.key = request->cts->keys[path->remote],
		.immediate = stripe->immediate,
	};

	rail_keep_hot(rail);
	return path->target && addresses_writer_is_known(path->peer, rail) &&
	       transport->write(rail->iface, &write, &stripe->op);
}

static void enter_flight(struct stripe *stripe, struct path *path, int64_t now)
{
	struct rail *rail = path->rail;

	stripe->path = path;
	path->written = path->target;
	stripe->posted_at = now;
	stripe->epoch = path->peer->targets[path->remote].epoch;
	stripe->posted = true;
	path->posted++;
	list_remove(&stripe->link);
	list_append(&path->peer->flight, &stripe->link);
	if (!path->load.stripes)
		health_became_busy(&path->health, now);
	path->stripe_bytes = stripe->bytes;
	schedule_charge(path);
	load_add(&path->load, stripe->bytes, now);
	load_add(&rail->load, stripe->bytes, now);
	rail->counters->in_flight_bytes = rail->load.bytes;
	trace_stripe(stripe, REQUEST_STRIPE_SENT);
}

/* The transport has given a stripe back, or is about to be made to. */
static void note_room(struct path *path)
{
	path->posted--;
	if (path->is_full)
		writes_want_post(path->peer);
	path->is_full = false;
}

/* The worker's clock must be precise. */
static void leave_flight(struct stripe *stripe, bool delivered)
{
	struct rail *rail = stripe->path->rail;
	struct rail_counters *counters = rail->counters;
	int64_t now = rail->worker->now;

	schedule_charge(stripe->path);
	load_remove(&stripe->path->load, stripe->bytes, delivered, now);
	counters->busy_ns += (uint64_t)load_remove(&rail->load, stripe->bytes, delivered, now);
	counters->in_flight_bytes = rail->load.bytes;
	if (delivered) {
		stripe->path->acked_bytes += stripe->bytes;
		counters->sent_bytes += stripe->bytes;
		counters->sent_messages++;
		counters->rate = load_bytes_per_second(&rail->load);
		histogram_add(&counters->stripe_latency, STRIPE_LATENCY_FIRST_NS,
			      (uint64_t)(now - stripe->posted_at));
	}
	rail->abandoned_stripes -= stripe->abandoned;
	stripe->abandoned = false;
	stripe->path = NULL;
	list_remove(&stripe->link);
}

OFF_DATA_PATH static void note_refusal(struct path *path)
{
	const struct worker *worker = path->peer->worker;

	path->is_full = path->posted;
	if (path->is_full)
		return;
	backoff_note(&path->write_backoff, false);

	int64_t patience = DIAL_PATIENCE * worker_stretch(worker)
			   << MIN(path->health.refused_epochs, DIAL_DOUBLINGS_MAX);

	if (!path->load.stripes && worker->now - path->write_backoff.since > patience)
		path->writes_failed |= revoke_request(path->peer, path->remote);
}

static bool post_stripe(struct stripe *stripe, struct path *path)
{
	struct worker *worker = path->peer->worker;
	int64_t now = worker_clock_precise(worker);

	worker->lively = true;
	if (!write_stripe(stripe, path)) {
		note_refusal(path);
		return false;
	}
	backoff_note(&path->write_backoff, true);
	enter_flight(stripe, path, now);
	return true;
}

ON_DATA_PATH_APART void writes_post(struct peer *peer)
{
	unsigned refusals = 0;
	bool retry = false;

	/* Once for each path is enough to find the ones that will take a post now. */
	while (has_work(peer) && refusals < peer->path_count) {
		struct stripe *stripe = next_stripe(peer);
		struct path *path = stripe ? schedule_path(peer, stripe, &retry) : NULL;

		if (!path)
			break;
		refusals += !post_stripe(stripe, path);
	}
	list_remove(&peer->writing);
	if (has_work(peer) && (retry || refusals || list_empty(&peer->ready)))
		list_join(&peer->worker->refused, &peer->refused);
}

/* A thousand peers may be dialled at once, and no call may take long because of them. */
void writes_retry(struct worker *worker)
{
	for (unsigned i = 0; i < RETRIES_PER_CALL && !list_empty(&worker->refused); i++) {
		struct peer *peer = owner_of(worker->refused.next, struct peer, refused);

		list_remove(&peer->refused);
		writes_want_post(peer);
	}
}

static void finish(struct peer *peer, struct stripe *stripe)
{
	struct request *request = stripe->request;

	trace_stripe(stripe, REQUEST_STRIPE_LANDED);
	leave_flight(stripe, true);
	peer->backlog -= stripe->bytes;
	peer->progress_at = peer->worker->now;
	if (stripe->bytes > PACKET_BYTES)
		peer->large_progress_at = peer->progress_at;
	pool_put(&peer->worker->stripes, stripe);
	send_finish_part(request);
}

OFF_DATA_PATH static void queue_again(struct peer *peer, struct stripe *stripe)
{
	trace_stripe(stripe, REQUEST_RESENT);
	stripe->path->rail->counters->resent_bytes += stripe->bytes;
	leave_flight(stripe, false);
	list_append(&peer->ready, &stripe->link);
}

static bool epoch_has_ended(const struct stripe *stripe)
{
	return stripe->epoch != stripe->path->peer->targets[stripe->path->remote].epoch;
}

/*
 * Nothing is decided while the transport may yet read the caller's
 * buffer. Needs a precise clock.
 */
static void settle(struct stripe *stripe)
{
	struct peer *peer = stripe->path->peer;

	if (stripe->posted)
		return;
	if (stripe->acked)
		finish(peer, stripe);
	else if (epoch_has_ended(stripe))
		queue_again(peer, stripe);
	else
		return;
	writes_want_post(peer);
}

/* Returns whether that is news, which ends the epoch. */
static bool doubt_arrival(const struct stripe *stripe)
{
	return !stripe->acked && !epoch_has_ended(stripe) &&
	       revoke_request(stripe->path->peer, stripe->path->remote);
}

OFF_DATA_PATH static void settle_unusual(struct stripe *stripe, bool ok)
{
	struct path *path = stripe->path;
	bool cancelled_by_us = path->rail->renewals >> ENDPOINT_WRITER & 1 || path->disconnect_due;

	if (!ok && doubt_arrival(stripe) && !cancelled_by_us)
		path->writes_failed = true;
	worker_clock_precise(path->peer->worker);
	settle(stripe);
}

void write_done(struct rail *rail, struct iface_op *op, bool ok)
{
	struct stripe *stripe = owner_of(op, struct stripe, op);

	assert(stripe->posted);
	stripe->posted = false;
	if (!stripe->request) {
		pool_put(&rail->worker->stripes, stripe);
		return;
	}
	note_room(stripe->path);
	if (!ok || stripe->acked || epoch_has_ended(stripe))
		settle_unusual(stripe, ok);
}

/*
 * A reset can lose a stripe with no error, and the acks of later ones
 * keep its path looking well.
 */
static void check_overtaken(struct peer *peer, const struct stripe *acked)
{
	const struct stripe *oldest = list_first(&peer->flight, struct stripe, link);

	if (oldest->path != acked->path || oldest->abandoned ||
	    acked->posted_at - oldest->posted_at < health_policy.stall_ns)
		return;
	acked->path->revoke_due = true;
	peer_note_change(peer);
}

ON_DATA_PATH void write_take_ack(struct peer *peer, uint32_t immediate, bool fresh)
{
	list_for_each (stripe, &peer->flight, struct stripe, link) {
		if (stripe->immediate != immediate || stripe->acked)
			continue;

		struct path *path = stripe->path;

		check_overtaken(peer, stripe);
		stripe->acked = true;
		stripe->request->conn->sender.unacked_parts--;
		settle(stripe);
		if (fresh)
			monitor_stripe_acked(path);
		return;
	}
}

/* Writes to a queue pair that is gone get no answer, until the NIC's retries run out. */
void writes_recover(struct peer *peer)
{
	worker_clock_precise(peer->worker);
	list_for_each (stripe, &peer->flight, struct stripe, link) {
		if (stripe->posted && epoch_has_ended(stripe) &&
		    peer->worker->caps->revokes_by_peer)
			revoke_disconnect(stripe->path);
		settle(stripe);
	}
	writes_want_post(peer);
}

/*
 * Renewing the writer cancels the rail's writes to every peer, and each of those would then have
 * to revoke its own rail. So the rail takes no new stripes, and the others get time to finish.
 */
static void drain_writer(struct rail *rail)
{
	if (!rail->drain_until)
		rail->drain_until = rail->worker->now + DRAIN_LONGEST;
	rail->worker->draining = true;
}

/* Has the transport give a posted stripe back, with whatever else it must cancel to do so. */
static void recall(const struct stripe *stripe, bool at_once)
{
	struct path *path = stripe->path;

	if (path->peer->worker->caps->revokes_by_peer)
		revoke_disconnect(path);
	else if (at_once)
		rail_renew(path->rail, ENDPOINT_WRITER);
	else
		drain_writer(path->rail);
}

void writers_check_drained(struct worker *worker)
{
	worker->draining = false;
	for_each_rail (rail, worker) {
		if (rail->drain_until && (rail->load.stripes == rail->abandoned_stripes ||
					  worker->now >= rail->drain_until)) {
			rail->drain_until = 0;
			rail_renew(rail, ENDPOINT_WRITER);
		}
		worker->draining |= rail->drain_until != 0;
	}
}

void writes_abandon(struct path *path)
{
	list_for_each (stripe, &path->peer->flight, struct stripe, link) {
		if (stripe->path != path)
			continue;
		path->rail->abandoned_stripes += !stripe->abandoned;
		stripe->abandoned = true;
		if (stripe->posted)
			recall(stripe, false);
		doubt_arrival(stripe);
	}
}

void writes_reclaim_acked(struct peer *peer)
{
	list_for_each (stripe, &peer->flight, struct stripe, link) {
		if (stripe->acked)
			recall(stripe, false);
	}
}

static bool cancel_in(struct list *stripes, const struct conn *conn)
{
	bool renews = false;

	list_for_each (stripe, stripes, struct stripe, link) {
		if (stripe->request->conn != conn)
			continue;
		renews |= stripe->posted;
		if (stripe->posted) {
			recall(stripe, true);
			note_room(stripe->path);
		}
		if (stripe->path)
			leave_flight(stripe, false);
		list_remove(&stripe->link);
		conn->peer->backlog -= stripe->bytes;
		stripe->request = NULL;
		if (!stripe->posted)
			pool_put(&conn->worker->stripes, stripe);
	}
	return renews;
}

bool writes_cancel(struct conn *conn)
{
	struct peer *peer = conn->peer;

	if (!conn->unfinished)
		return false;
	worker_clock_precise(conn->worker);
	cancel_in(&peer->parked, conn);
	cancel_in(&peer->ready, conn);
	list_for_each (request, &peer->writes, struct request, queue) {
		if (request->conn == conn) {
			peer->backlog -= request->sizes[0] - request->cut_bytes;
			list_remove(&request->queue);
		}
	}
	writes_want_post(peer);
	return cancel_in(&peer->flight, conn);
}
