#include "plugin/transfer/flush.h"

#define READ_PATIENCE (200 * NS_PER_MS)

static void release(struct request *request)
{
	request->registration->uses--;
	request->conn->unfinished--;
}

static void finish(struct readback *readback)
{
	struct request *request = readback->request;
	struct receiver *receiver = &request->conn->receiver;

	/* So a rail that has died holds up only the flushes of what it wrote. */
	if (readback->covers == receiver->gpu_writes[readback->rail->index])
		receiver->gpu_rails &= ~(1U << readback->rail->index);
	list_remove(&readback->link);
	pool_put(&readback->hub->readbacks, readback);
	if (--request->parts)
		return;
	release(request);
	CONN_TRACE(request->conn, REQUEST_FLUSHED, .request = request->number,
		   .buffer = request->number);
}

void flush_take_read(struct lane_op *op, bool ok)
{
	struct readback *readback = owner_of(op, struct readback, op);

	readback->reading = false;
	if (!readback->request)
		pool_put(&readback->hub->readbacks, readback);
	else if (ok)
		finish(readback);
	else
		backoff_note(&readback->backoff, false);
}

static void read_back(struct readback *readback)
{
	const struct request *request = readback->request;
	struct rail *rail = readback->rail;

	if (backoff_holds(&readback->backoff))
		return;
	rail_keep_hot(rail);
	readback->reading =
		lane_read_back(rail->lane, &request->registration->region->rails[rail->index],
			       request->data, &readback->op);
	if (!readback->reading)
		backoff_note(&readback->backoff, false);
}

/* Returns false if that has failed the connection. */
static bool ask_driver(struct readback *readback)
{
	struct request *request = readback->request;

	if (gpu_flush(request->registration->region->range.gpu)) {
		finish(readback);
		return true;
	}
	conn_fail(request->conn, FAILURE_RESOURCES,
		  "rail %s cannot read back the GPU memory that it wrote, and the driver cannot "
		  "flush it. Check the NIC.",
		  readback->rail->spec->label);
	return false;
}

void flushes_progress(struct hub *hub)
{
	list_for_each (readback, &hub->flushing, struct readback, link) {
		bool late = hub->station.now > readback->deadline;

		if (late && readback->reading)
			rail_renew(readback->rail, ENDPOINT_WRITER);
		else if (late && !ask_driver(readback))
			return;
		else if (!late && !readback->reading)
			read_back(readback);
	}
}

void flushes_cancel(struct conn *conn)
{
	list_for_each (readback, &conn->hub->flushing, struct readback, link) {
		if (readback->request->conn != conn)
			continue;
		list_remove(&readback->link);
		readback->request = NULL;
		if (readback->reading)
			rail_renew(readback->rail, ENDPOINT_WRITER);
		else
			pool_put(&conn->hub->readbacks, readback);
	}
	list_for_each (request, &conn->requests, struct request, link) {
		if (!request->count && request->parts)
			release(request);
	}
}

static bool add_readback(struct request *request, struct rail *rail)
{
	struct hub *hub = request->conn->hub;
	struct readback *readback = pool_get(&hub->readbacks);

	if (!readback)
		return false;
	*readback = (struct readback){.hub = hub,
				      .request = request,
				      .rail = rail,
				      .covers = request->conn->receiver.gpu_writes[rail->index],
				      .deadline = hub->station.now + READ_PATIENCE};
	list_append(&hub->flushing, &readback->link);
	return true;
}

/* A flush is a request with no messages. */
static struct request *start(struct conn *conn, struct registration *registration, void *data)
{
	struct request *request = request_create(conn, 0, 0);

	if (!request)
		return NULL;
	request->number--;
	request->sizes[0] = 0;
	request->data = data;
	request->registration = registration;
	request->parts = (uint32_t)__builtin_popcount(conn->receiver.gpu_rails);
	registration->uses++;
	conn->unfinished++;
	for_each_rail (rail, &conn->hub->station) {
		if (conn->receiver.gpu_rails >> rail->index & 1 && !add_readback(request, rail)) {
			conn_fail(conn, FAILURE_RESOURCES, "out of memory for a flush");
			return NULL;
		}
	}
	return request;
}

enum nccl_result flush_post(struct conn *conn, int count, void *const *data, const int *sizes,
			    void *const *registrations, struct request **request)
{
	if (conn->failure || !conn->receiver.gpu_rails)
		return conn_error(conn);
	conn->called_at = station_clock(&conn->hub->station);

	/* One read flushes all that its NIC wrote before, whichever buffer it was to. */
	for (int i = count - 1; i >= 0; i--) {
		struct registration *registration = registrations[i];

		if (sizes[i] <= 0 || !registration || !registration->region->range.on_gpu)
			continue;
		if (!registration_covers(registration, conn, data[i], 1))
			return NCCL_INVALID_ARGUMENT;
		*request = start(conn, registration, data[i]);
		hub_flush(conn->hub);
		break;
	}
	return conn_error(conn);
}
