#include "plugin/protocol/protocol.h"

/* A read queues behind the rail's writes. After this long the rail may be dead, and CUDA flushes.
 */
#define READ_PATIENCE (60 * NS_PER_MS)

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
	pool_put(&readback->rail->worker->readbacks, readback);
	if (--request->parts)
		return;
	release(request);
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
	const struct request *request = readback->request;
	struct rail *rail = readback->rail;

	if (backoff_holds(&readback->backoff))
		return;
	rail_keep_hot(rail);
	readback->posted = rail->worker->transport->read_back(
		rail->iface, &request->registration->region->rails[rail->index], request->data,
		&readback->op);
	if (!readback->posted)
		backoff_note(&readback->backoff, false);
}

static void ask_driver(struct readback *readback)
{
	struct request *request = readback->request;

	if (gpu_flush(request->registration->region->range.gpu))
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
		if (readback->posted)
			rail_renew(readback->rail, ENDPOINT_WRITER);
		else
			pool_put(&conn->worker->readbacks, readback);
	}
	list_for_each (request, &conn->requests, struct request, link) {
		if (!request->count && request->parts)
			release(request);
	}
}

static bool add_readback(struct request *request, struct rail *rail)
{
	struct worker *worker = request->conn->worker;
	struct readback *readback = pool_get(&worker->readbacks);

	if (!readback)
		return false;
	*readback =
		(struct readback){.request = request,
				  .rail = rail,
				  .covers = request->conn->receiver.gpu_writes[rail->index],
				  .deadline = worker->now + READ_PATIENCE * worker_stretch(worker)};
	list_append(&worker->flushing, &readback->link);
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
	for_each_rail (rail, conn->worker) {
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

	/* One read flushes all that its NIC wrote before, whichever buffer it was to. */
	for (int i = count - 1; i >= 0; i--) {
		struct registration *registration = registrations[i];

		if (sizes[i] <= 0 || !registration || !registration->region->range.on_gpu)
			continue;
		if (!registration_covers(registration, conn, data[i], 1))
			return NCCL_INVALID_ARGUMENT;
		*request = start(conn, registration, data[i]);
		break;
	}
	return conn_error(conn);
}
