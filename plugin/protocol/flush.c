#include "plugin/protocol/protocol.h"

/* A read queues behind the rail's writes. After this long the rail may be dead, and CUDA flushes.
 */
#define READ_PATIENCE (60 * NS_PER_MS)

static void finish(struct readback *readback)
{
	struct request *request = readback->request;
	struct receiver *receiver = &request->conn->receiver;

	/* So a rail that has died holds up only the flushes of what it wrote. */
	if (readback->covers == receiver->gpu_writes[readback->rail->index])
		receiver->gpu_rails &= ~(1U << readback->rail->index);
	readback->registration->uses--;
	list_remove(&readback->link);
	pool_put(&readback->rail->worker->readbacks, readback);
	if (--request->parts)
		return;
	request->conn->unfinished--;
	CONN_TRACE(request->conn, REQUEST_FLUSHED, .request = request->number,
		   .buffer = request->number);
}

void flush_read_done(struct rail *rail, struct iface_op *op, bool ok)
{
	struct readback *readback = owner_of(op, struct readback, op);

	readback->posted = false;
	if (!readback->request)
		pool_put(&rail->worker->readbacks, readback);
	else if (ok)
		finish(readback);
	else
		backoff_note(&readback->backoff, false);
}

static void read_back(struct readback *readback)
{
	struct rail *rail = readback->rail;

	if (backoff_holds(&readback->backoff))
		return;
	rail_keep_hot(rail);
	readback->posted = rail->worker->transport->read_back(
		rail->iface, &readback->registration->region->rails[rail->index], readback->data,
		&readback->op);
	if (!readback->posted)
		backoff_note(&readback->backoff, false);
}

static void ask_driver(struct readback *readback)
{
	struct request *request = readback->request;

	if (gpu_flush(readback->registration->region->range.gpu))
		finish(readback);
	else
		conn_fail(request->conn, FAILURE_RESOURCES,
			  "rail %s cannot read back the GPU memory that it wrote, and the driver "
			  "cannot flush it. Check the NIC.",
			  readback->rail->spec->label);
}

void flushes_progress(struct worker *worker)
{
	list_for_each (readback, &worker->flushing, struct readback, link) {
		bool late = worker->now > readback->deadline;

		if (late && readback->posted)
			rail_renew(readback->rail, ENDPOINT_WRITER);
		else if (late)
			ask_driver(readback);
		else if (!readback->posted)
			read_back(readback);
	}
}

void flushes_cancel(struct conn *conn)
{
	list_for_each (readback, &conn->worker->flushing, struct readback, link) {
		if (readback->request->conn != conn)
			continue;
		list_remove(&readback->link);
		readback->request = NULL;
		readback->registration->uses--;
		if (readback->posted)
			rail_renew(readback->rail, ENDPOINT_WRITER);
		else
			pool_put(&conn->worker->readbacks, readback);
	}
}

/* NCCL's arguments. */
struct flush {
	int count;
	void *const *data;
	const int *sizes;
	void *const *registrations;
};

static bool needs_flushing(const struct flush *flush, int i)
{
	return flush->sizes[i] > 0 && registration_on_gpu(flush->registrations[i]);
}

/*
 * One read flushes all that its NIC wrote before, whichever buffer it was to. Returns -1 if the
 * rail reaches none of these, and so has written to none of them.
 */
static int buffer_to_read(const struct flush *flush, const struct rail *rail)
{
	for (int i = flush->count - 1; i >= 0; i--) {
		const struct registration *registration = flush->registrations[i];

		if (needs_flushing(flush, i) && region_is_ready(registration->region, rail->index))
			return i;
	}
	return -1;
}

static bool add_readback(struct request *request, struct rail *rail,
			 struct registration *registration, const void *data)
{
	struct worker *worker = request->conn->worker;
	struct readback *readback = pool_get(&worker->readbacks);

	if (!readback) {
		conn_fail(request->conn, FAILURE_RESOURCES, "out of memory for a flush");
		return false;
	}
	*readback =
		(struct readback){.request = request,
				  .rail = rail,
				  .registration = registration,
				  .data = data,
				  .covers = request->conn->receiver.gpu_writes[rail->index],
				  .deadline = worker->now + READ_PATIENCE * worker_stretch(worker)};
	registration->uses++;
	list_append(&worker->flushing, &readback->link);
	return true;
}

/* A flush is a request with no messages. */
static struct request *create(struct conn *conn)
{
	struct request *request = request_create(conn, 0, 0);

	if (request) {
		request->number--;
		request->sizes[0] = request->parts = 0;
	}
	return request;
}

static struct request *start(struct conn *conn, const struct flush *flush)
{
	struct request *request = NULL;

	for_each_rail (rail, conn->worker) {
		int i = conn->receiver.gpu_rails >> rail->index & 1 ? buffer_to_read(flush, rail)
								    : -1;

		if (i < 0)
			continue;
		if (!request && !(request = create(conn)))
			return NULL;
		request->parts++;
		if (!add_readback(request, rail, flush->registrations[i], flush->data[i]))
			return NULL;
	}
	return request;
}

enum nccl_result flush_post(struct conn *conn, int count, void *const *data, const int *sizes,
			    void *const *registrations, struct request **request)
{
	struct flush flush = {count, data, sizes, registrations};

	if (conn->failure || !conn->receiver.gpu_rails)
		return conn_error(conn);
	for (int i = 0; i < count; i++) {
		if (needs_flushing(&flush, i) &&
		    !registration_covers(registrations[i], conn, data[i], 1))
			return NCCL_INVALID_ARGUMENT;
	}
	*request = start(conn, &flush);
	return conn_error(conn);
}
