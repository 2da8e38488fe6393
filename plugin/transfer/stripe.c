#include "plugin/transfer/stripe.h"

#include "plugin/transfer/fence.h"
#include "plugin/transfer/schedule.h"

/* A target that takes no connection for this long is replaced, which starts the dialling over. */
#define DIAL_PATIENCE (2 * NS_PER_S)

/* A fence costs the target's other peers their connections too, so each try is given longer. */
enum { DIAL_DOUBLINGS_MAX = 3 };
enum { RETRIES_PER_CALL = 16 };

static void trace_stripe(const struct stripe *stripe, enum request_stage stage)
{
	const struct request *request = stripe->request;

	CONN_TRACE(request->conn, stage, .bytes = stripe->bytes,
		   .rail = stripe->path->rail->spec->label, .request = request->number,
		   .buffer = request->offer->number, .stripe = stripe_id_unpack(stripe->data).index,
		   .tag = request->tag);
}

static bool has_work(const struct partner *partner)
{
	return !list_empty(&partner->sends) || !list_empty(&partner->ready);
}

void stripes_want_post(struct partner *partner)
{
	if (has_work(partner))
		list_join(&partner->hub->hungry, &partner->hungry);
}

void stripes_queue(struct request *request)
{
	struct partner *partner = request->conn->partner;

	request->shift = schedule_shift(partner, request->sizes[0]);
	request->parts = stripe_count(request->sizes[0], request->shift);
	request->posted_bytes = 0;
	request->conn->sender.unlanded += request->parts;
	if (!partner->backlog)
		partner->progress_at = partner->hub->station.now;
	partner->backlog += request->sizes[0];
	list_append(&partner->sends, &request->queue);
	stripes_want_post(partner);
}

/* Cuts the next stripe off the oldest send, and puts it in line. */
static struct stripe *cut_stripe(struct partner *partner)
{
	struct request *request = list_first(&partner->sends, struct request, queue);
	struct stripe *stripe = request ? pool_get(&partner->hub->stripes) : NULL;

	if (request && !stripe)
		conn_fail(request->conn, FAILURE_RESOURCES, "out of memory for a stripe");
	if (!stripe)
		return NULL;

	struct stripe_id id = {
		.ticket = request->offer->ticket,
		.whole = request->sizes[0] == request->offer->capacity,
		.shift = request->shift,
		.index = (uint16_t)(request->posted_bytes / stripe_unit(request->shift)),
	};

	stripe->partner = partner;
	stripe->request = request;
	stripe->path = NULL;
	stripe->data = stripe_id_pack(id);
	stripe->bytes = stripe_length(request->sizes[0], id.shift, id.index);
	stripe->writing = stripe->landed = false;
	list_append(&partner->ready, &stripe->link);
	request->posted_bytes += stripe->bytes;
	if (request->posted_bytes == request->sizes[0])
		list_remove(&request->queue);
	return stripe;
}

static bool write_stripe(struct stripe *stripe, struct path *path, struct outlet *outlet)
{
	const struct request *request = stripe->request;
	struct stripe_id id = stripe_id_unpack(stripe->data);
	size_t offset = (size_t)id.index * stripe_unit(id.shift);
	struct lane *lane = path->rail->lane;

	if (!outlet->to)
		outlet->to = lane_resolve(lane, &stripe->partner->targets[path->remote].address);

	struct lane_write write = {
		.to = outlet->to,
		.from = request->data + offset,
		.size = stripe->bytes,
		.memory = &request->registration->region->rails[path->rail->index],
		.address = request->offer->address + offset,
		.key = request->offer->keys[path->remote],
		.data = stripe->data,
	};

	rail_keep_hot(path->rail);
	return outlet->to && fence_writer_is_known(stripe->partner, path->rail) &&
	       lane_write(lane, &write, &stripe->op);
}

static bool post_stripe(struct stripe *stripe, struct path *path)
{
	struct partner *partner = stripe->partner;
	struct outlet *outlet = partner_outlet(partner, path);
	int64_t now = station_clock_precise(&partner->hub->station);
	bool posted = write_stripe(stripe, path, outlet);

	partner->hub->station.lively = true;
	backoff_note(&outlet->backoff, posted);
	if (!posted) {
		int64_t patience = station_patience(&partner->hub->station, DIAL_PATIENCE)
				   << MIN(path->rejections, DIAL_DOUBLINGS_MAX);

		if (!path->load.stripes && now - outlet->backoff.since > patience)
			path->rejections += fence_request(partner, path->remote);
		return false;
	}
	stripe->path = path;
	stripe->posted_at = now;
	stripe->epoch = partner->targets[path->remote].epoch;
	stripe->writing = true;
	list_remove(&stripe->link);
	list_append(&partner->flight, &stripe->link);
	path_stripe_posted(path, stripe->bytes);
	trace_stripe(stripe, REQUEST_STRIPE_SENT);
	return true;
}

void stripes_post(struct partner *partner)
{
	unsigned refusals = 0;
	bool retry = false;

	/* Once for each path is enough to find the ones that will take a post now. */
	while (refusals < partner->peer->path_count) {
		struct stripe *stripe = list_first(&partner->ready, struct stripe, link);

		if (!stripe)
			stripe = cut_stripe(partner);

		struct path *path = stripe ? schedule_path(partner, stripe->bytes, &retry) : NULL;

		if (!path)
			break;
		refusals += !post_stripe(stripe, path);
	}
	list_remove(&partner->hungry);
	if (has_work(partner) && (retry || refusals || list_empty(&partner->ready)))
		list_join(&partner->hub->refused, &partner->refused);
}

/* A thousand peers may be dialled at once, and no call may take long because of them. */
void stripes_retry(struct hub *hub)
{
	for (unsigned i = 0; i < RETRIES_PER_CALL && !list_empty(&hub->refused); i++) {
		struct partner *partner = owner_of(hub->refused.next, struct partner, refused);

		list_remove(&partner->refused);
		stripes_want_post(partner);
	}
}

static void leave_flight(struct stripe *stripe, bool delivered)
{
	path_stripe_ended(stripe->path, stripe->bytes, stripe->posted_at, delivered);
	list_remove(&stripe->link);
	stripe->path = NULL;
}

static void deliver(struct stripe *stripe)
{
	struct partner *partner = stripe->partner;
	struct request *request = stripe->request;

	trace_stripe(stripe, REQUEST_STRIPE_LANDED);
	leave_flight(stripe, true);
	partner->backlog -= stripe->bytes;
	partner->progress_at = request->conn->progress_at = partner->hub->station.now;
	pool_put(&partner->hub->stripes, stripe);
	if (!--request->parts)
		send_finish(request);
}

static void queue_again(struct stripe *stripe)
{
	trace_stripe(stripe, REQUEST_RESENT);
	stripe->path->rail->counters->resent_bytes += stripe->bytes;
	leave_flight(stripe, false);
	list_append(&stripe->partner->ready, &stripe->link);
}

/* Nothing is decided while the provider may yet read the caller's buffer. */
static void settle(struct stripe *stripe)
{
	struct partner *partner = stripe->partner;

	if (stripe->writing)
		return;
	if (stripe->landed)
		deliver(stripe);
	else if (stripe->epoch != partner->targets[stripe->path->remote].epoch)
		queue_again(stripe);
	else
		return;
	stripes_want_post(partner);
}

/* Returns whether that is news, which ends the epoch. */
static bool doubt_arrival(const struct stripe *stripe)
{
	uint8_t remote = stripe->path->remote;

	return !stripe->landed && stripe->epoch == stripe->partner->targets[remote].epoch &&
	       fence_request(stripe->partner, remote);
}

void stripe_written(struct lane_op *op, bool ok)
{
	struct stripe *stripe = owner_of(op, struct stripe, op);

	stripe->writing = false;
	if (!stripe->request) {
		pool_put(&stripe->partner->hub->stripes, stripe);
		return;
	}
	if (!ok && doubt_arrival(stripe))
		stripe->path->rejections++;
	settle(stripe);
}

void stripe_landed(struct partner *partner, uint32_t data)
{
	list_for_each (stripe, &partner->flight, struct stripe, link) {
		if (stripe->data == data && !stripe->landed) {
			stripe->landed = true;
			stripe->request->conn->sender.unlanded--;
			settle(stripe);
			return;
		}
	}
}

void stripes_abandon(struct path *path)
{
	if (!path->load.stripes)
		return;
	list_for_each (stripe, &path->peer->partner->flight, struct stripe, link) {
		if (stripe->path != path)
			continue;
		if (stripe->writing)
			rail_renew(path->rail, ENDPOINT_WRITER);
		doubt_arrival(stripe);
	}
}

void stripes_reclaim_landed(struct partner *partner)
{
	list_for_each (stripe, &partner->flight, struct stripe, link) {
		if (stripe->landed)
			rail_renew(stripe->path->rail, ENDPOINT_WRITER);
	}
}

void stripes_recover(struct partner *partner)
{
	list_for_each (stripe, &partner->flight, struct stripe, link)
		settle(stripe);
	stripes_want_post(partner);
}

static void cancel_in(struct list *stripes, const struct conn *conn)
{
	list_for_each (stripe, stripes, struct stripe, link) {
		if (stripe->request->conn != conn)
			continue;
		if (stripe->writing)
			rail_renew(stripe->path->rail, ENDPOINT_WRITER);
		if (stripe->path)
			leave_flight(stripe, false);
		list_remove(&stripe->link);
		conn->partner->backlog -= stripe->bytes;
		stripe->request = NULL;
		if (!stripe->writing)
			pool_put(&conn->hub->stripes, stripe);
	}
}

void stripes_cancel(struct conn *conn)
{
	struct partner *partner = conn->partner;

	if (!conn->unfinished)
		return;
	cancel_in(&partner->flight, conn);
	cancel_in(&partner->ready, conn);
	list_for_each (request, &partner->sends, struct request, queue) {
		if (request->conn == conn) {
			partner->backlog -= request->sizes[0] - request->posted_bytes;
			list_remove(&request->queue);
		}
	}
	stripes_want_post(partner);
}
