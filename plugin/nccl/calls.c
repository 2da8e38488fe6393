#include "plugin/nccl/calls.h"

#include "plugin/connect/connect.h"
#include "plugin/gpu/scratch.h"
#include "plugin/runtime/process.h"
#include "plugin/runtime/progress.h"

/* Returns NULL, with the lock released, while the process exits: the call then does nothing. */
static inline struct worker *enter(struct worker *worker)
{
	lock_take(&worker->lock);
	if (!worker->frozen)
		return worker;
	lock_release(&worker->lock);
	return NULL;
}

static enum nccl_result leave(struct worker *worker, enum nccl_result result)
{
	assert(list_empty(&worker->failed) && !worker->renewals_due);
	lock_release(&worker->lock);
	return result;
}

/* For a call that may not poll. While a caller polls, its last poll's time is near enough. */
static inline struct worker *enter_to_post(struct conn *conn)
{
	struct worker *worker = enter(conn->worker);

	if (worker)
		conn->called_at = atomic_load_explicit(&worker->attended, memory_order_relaxed)
					  ? worker->now
					  : worker_clock(worker);
	return worker;
}

/* Control messages stay queued until the caller polls, so that more can join them. */
static enum nccl_result leave_posted(const struct conn *conn, enum nccl_result result)
{
	worker_post(conn->worker);
	if (conn->failure)
		worker_transmit(conn->worker);
	return leave(conn->worker, result);
}

/* Returns whether anything has come. */
static bool poll_as_caller(struct worker *worker, bool all_rails)
{
	worker_note_caller(worker);
	return worker_progress(worker, all_rails);
}

static enum nccl_result missing(const char *call, const char *what)
{
	log_warn("%s was given no %s", call, what);
	return NCCL_INVALID_ARGUMENT;
}

void call_configure(void *context, const struct nccl_config *config)
{
	if (!config || config->traffic_class == NCCL_TRAFFIC_CLASS_UNSET)
		return;

	struct comm *comm = context ? context : process_thread_comm();

	if (comm)
		comm->traffic_class = config->traffic_class;
}

/* On success, the lock of the binding's worker is held. */
static enum nccl_result enter_device(void *context, int index, struct binding **binding)
{
	const struct device *device = process_device(index);

	if (!device)
		return NCCL_INVALID_ARGUMENT;

	struct comm *comm = context ? context : process_thread_comm();

	*binding = comm ? process_bind(comm, device) : NULL;
	return *binding && enter((*binding)->worker) ? NCCL_OK : NCCL_SYSTEM_ERROR;
}

enum nccl_result call_listen(void *context, int device, void *handle, void **listener)
{
	struct conn *opened = NULL;
	struct binding *binding = NULL;
	enum nccl_result result =
		handle ? enter_device(context, device, &binding) : missing("listen", "handle");

	if (!result)
		result = leave(binding->worker, listener_open(binding, handle, &opened));
	*listener = opened;
	return result;
}

enum nccl_result call_connect(void *context, int device, void *handle, bool early, void **made)
{
	struct conn *conn = NULL;
	struct binding *binding = NULL;
	enum nccl_result result =
		handle ? enter_device(context, device, &binding) : missing("connect", "handle");

	*made = NULL;
	if (result)
		return result;
	result = connect_find(binding, handle, &conn);
	if (result)
		return leave(binding->worker, result);
	poll_as_caller(conn->worker, true);
	conn->called_at = conn_now(conn);
	if (!conn->failure && conn->stage >= (early ? STAGE_CONN_RESP_PENDING : STAGE_CONNECTED)) {
		conn->handed_out = true;
		*made = conn;
	}
	return leave(conn->worker, conn_error(conn));
}

enum nccl_result call_accept(void *listener, void **conn)
{
	struct worker *worker = listener ? enter(((struct conn *)listener)->worker) : NULL;
	struct conn *accepted = NULL;

	*conn = NULL;
	if (!worker)
		return listener ? NCCL_OK : missing("accept", "listener");
	poll_as_caller(worker, true);

	enum nccl_result result = listener_accept(listener, &accepted);

	worker_flush(worker);
	*conn = accepted;
	return leave(worker, result);
}

/* Before the worker's lock is taken, because it may allocate GPU memory. */
static void prepare_proofs(const struct worker *worker, const void *gpu_memory)
{
	if (worker->device->standby_count && !worker->gpu.no_direct && !worker->frozen)
		scratch_prepare(gpu_memory);
}

enum nccl_result call_register_dmabuf(void *conn, void *data, size_t size, int kind,
				      uint64_t offset, int fd, void **memory)
{
	bool on_gpu = kind == NCCL_MEMORY_CUDA;
	struct memory_range range = {data,
				     size,
				     .on_gpu = on_gpu,
				     .by_dmabuf = on_gpu && fd >= 0,
				     .dmabuf = fd,
				     .dmabuf_offset = offset};
	struct registration *registration = NULL;

	*memory = NULL;
	if (!conn)
		return missing("regMr", "connection");
	if (kind != NCCL_MEMORY_HOST && !on_gpu) {
		log_warn("regMr of memory kind %d: the kinds are 1 for host memory and 2 for CUDA",
			 kind);
		return NCCL_INVALID_ARGUMENT;
	}
	if (on_gpu)
		prepare_proofs(((struct conn *)conn)->worker, data);

	struct worker *worker = enter(((struct conn *)conn)->worker);
	enum nccl_result result =
		worker ? leave(worker, registration_create(conn, range, &registration))
		       : NCCL_SYSTEM_ERROR;

	*memory = registration;
	return result;
}

enum nccl_result call_register(void *conn, void *data, size_t size, int kind, void **memory)
{
	return call_register_dmabuf(conn, data, size, kind, 0, -1, memory);
}

enum nccl_result call_deregister(void *conn, void *memory)
{
	struct worker *worker = conn && memory ? enter(((struct conn *)conn)->worker) : NULL;

	if (!worker)
		return NCCL_OK;
	worker_clock(worker);
	conn_deregister(memory);
	worker_flush(worker);
	return leave(worker, NCCL_OK);
}

static bool is_end(const struct conn *conn, enum direction direction)
{
	return conn && conn->peer && conn->direction == direction;
}

enum nccl_result call_isend(void *conn, void *data, size_t size, int tag, void *memory,
			    void **request)
{
	struct send send = {data, size, tag, memory};
	struct request *posted = NULL;

	*request = NULL;
	if (!is_end(conn, DIRECTION_SEND))
		return missing("isend", "send connection");

	struct worker *worker = enter_to_post(conn);

	if (!worker)
		return NCCL_OK;

	enum nccl_result result = send_post(conn, &send, &posted);

	/* NCCL retries a send with no test in between, so this call must make progress. */
	if (!posted && !result)
		result = poll_as_caller(worker, false) ? send_post(conn, &send, &posted)
						       : conn_error(conn);
	*request = posted;
	return leave_posted(conn, result);
}

/* A receive whose completion is optional completes all the same, and NCCL still tests it. */
enum nccl_result call_irecv(void *conn, int count, void **data, size_t *sizes, int *tags,
			    void **memory, void **request)
{
	struct receive receive = {count, data, sizes, tags, memory};
	struct request *posted = NULL;

	*request = NULL;
	if (!is_end(conn, DIRECTION_RECV))
		return missing("irecv", "receive connection");
	if (count < 1 || count > MAX_RECVS) {
		log_warn("irecv of a group of %d buffers: a group has 1 to %d, as getProperties "
			 "says (maxRecvs)",
			 count, MAX_RECVS);
		return NCCL_INVALID_ARGUMENT;
	}

	struct worker *worker = enter_to_post(conn);

	if (!worker)
		return NCCL_OK;

	enum nccl_result result = receive_post(conn, &receive, &posted);

	if (!posted && !result)
		poll_as_caller(worker, false);
	*request = posted;
	return leave_posted(conn, result);
}

/* NCCL has already decided that a flush is needed. No request means nothing to wait for. */
enum nccl_result call_iflush(void *conn, int count, void **data, int *sizes, void **memory,
			     void **request)
{
	struct request *posted = NULL;

	*request = NULL;
	if (!is_end(conn, DIRECTION_RECV))
		return missing("iflush", "receive connection");
	if (!enter_to_post(conn))
		return NCCL_OK;

	enum nccl_result result = flush_post(conn, count, data, sizes, memory, &posted);

	*request = posted;
	return leave_posted(conn, result);
}

enum nccl_result call_test(void *request, int *done, int *sizes)
{
	*done = 0;
	if (!request)
		return missing("test", "request");

	struct worker *worker = enter(((struct request *)request)->conn->worker);

	return worker ? leave(worker, request_test(request, done, sizes)) : NCCL_OK;
}

/* An error here would make NCCL skip the rest of its clean-up, so there never is one. */
enum nccl_result call_close(void *conn)
{
	struct worker *worker = conn ? enter(((struct conn *)conn)->worker) : NULL;

	if (!worker)
		return NCCL_OK;
	worker_clock(worker);
	close_conn_or_listener(conn);
	worker_flush(worker);
	return leave(worker, NCCL_OK);
}

enum nccl_result call_finalize(void *context)
{
	if (context)
		process_finalize(context);
	return NCCL_OK;
}
