#include "plugin/nccl/calls.h"

#include "plugin/connect/connect.h"
#include "plugin/connect/listen.h"
#include "plugin/nccl/alias.h"
#include "plugin/runtime/process.h"
#include "plugin/transfer/flush.h"
#include "plugin/transfer/receive.h"
#include "plugin/transfer/send.h"

/* Returns NULL, with the lock released, while the process exits: the call then does nothing. */
static inline struct comm *enter(struct comm *comm)
{
	lock_take(&comm->lock);
	if (!comm->frozen)
		return comm;
	lock_release(&comm->lock);
	return NULL;
}

static struct comm *enter_by(const struct conn *conn)
{
	return enter(conn->hub->owner);
}

static enum nccl_result leave(struct comm *comm, enum nccl_result result)
{
	lock_release(&comm->lock);
	return result;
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

	if (comm && enter(comm)) {
		comm->traffic_class = config->traffic_class;
		leave(comm, NCCL_OK);
	}
}

enum nccl_result call_init(int abi, uint64_t id, const struct nccl_config *config,
			   nccl_logger logger, struct comm **comm)
{
	enum nccl_result result = process_init(abi, logger, id, comm);

	if (result)
		return result;
	call_configure(*comm, config);
	alias_load();
	return NCCL_OK;
}

/* On success, the lock of the hub's owner is held. */
static enum nccl_result enter_hub(void *context, int index, struct hub **hub)
{
	const struct device *device = process_device(index);

	if (!device)
		return NCCL_INVALID_ARGUMENT;

	struct comm *comm = context ? context : process_thread_comm();

	if (!comm || !enter(comm))
		return NCCL_SYSTEM_ERROR;
	/* A connect that began before a merge has to go on where it began. */
	*hub = comm_hub(comm, comm->hubs[device->index] ? device : process_whole_of(device));
	return *hub ? NCCL_OK : leave(comm, NCCL_SYSTEM_ERROR);
}

enum nccl_result call_listen(void *context, int device, void *handle, void **listener)
{
	struct conn *opened = NULL;
	struct hub *hub = NULL;
	enum nccl_result result =
		handle ? enter_hub(context, device, &hub) : missing("listen", "handle");

	if (!result)
		result = leave(hub->owner, listener_open(hub, handle, &opened));
	*listener = opened;
	return result;
}

enum nccl_result call_connect(void *context, int device, void *handle, bool early, void **conn)
{
	enum stage enough = early ? STAGE_CONN_RESP_PENDING : STAGE_CONNECTED;
	struct conn *made = NULL;
	struct hub *hub = NULL;
	enum nccl_result result =
		handle ? enter_hub(context, device, &hub) : missing("connect", "handle");

	if (!result)
		result = leave(hub->owner, connect_step(hub, handle, enough, &made));
	*conn = made;
	return result;
}

enum nccl_result call_accept(void *listener, void **conn)
{
	struct conn *accepted = NULL;
	struct comm *comm = listener ? enter_by(listener) : NULL;
	enum nccl_result result =
		comm ? leave(comm, listener_accept(listener, &accepted)) : NCCL_OK;

	*conn = accepted;
	return listener ? result : missing("accept", "listener");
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

	struct comm *comm = enter_by(conn);
	enum nccl_result result =
		comm ? leave(comm, registration_create(conn, range, &registration))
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
	struct comm *comm = conn && memory ? enter_by(conn) : NULL;

	if (!comm)
		return NCCL_OK;

	struct hub *hub = ((struct conn *)conn)->hub;

	station_clock(&hub->station);
	registration_free(memory);
	hub_flush(hub);
	return leave(comm, NCCL_OK);
}

static bool is_end(const struct conn *conn, enum direction direction)
{
	return conn && conn->partner && conn->direction == direction;
}

enum nccl_result call_isend(void *conn, void *data, size_t size, int tag, void *memory,
			    void **request)
{
	struct send send = {data, size, tag, memory};
	struct request *posted = NULL;

	*request = NULL;
	if (!is_end(conn, DIRECTION_SEND))
		return missing("isend", "send connection");

	struct comm *comm = enter_by(conn);
	enum nccl_result result = comm ? leave(comm, send_post(conn, &send, &posted)) : NCCL_OK;

	*request = posted;
	return result;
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
	if (count < 1 || count > GROUP_MAX) {
		log_warn("irecv of a group of %d buffers: a group has 1 to %d, as getProperties "
			 "says "
			 "(maxRecvs)",
			 count, GROUP_MAX);
		return NCCL_INVALID_ARGUMENT;
	}

	struct comm *comm = enter_by(conn);
	enum nccl_result result =
		comm ? leave(comm, receive_post(conn, &receive, &posted)) : NCCL_OK;

	*request = posted;
	return result;
}

/* NCCL has already decided that a flush is needed. No request means nothing to wait for. */
enum nccl_result call_iflush(void *conn, int count, void **data, int *sizes, void **memory,
			     void **request)
{
	struct request *posted = NULL;

	*request = NULL;
	if (!is_end(conn, DIRECTION_RECV))
		return missing("iflush", "receive connection");

	struct comm *comm = enter_by(conn);
	enum nccl_result result =
		comm ? leave(comm, flush_post(conn, count, data, sizes, memory, &posted)) : NCCL_OK;

	*request = posted;
	return result;
}

enum nccl_result call_test(void *request, int *done, int *sizes)
{
	*done = 0;
	if (!request)
		return missing("test", "request");

	struct comm *comm = enter_by(((struct request *)request)->conn);

	return comm ? leave(comm, request_test(request, done, sizes)) : NCCL_OK;
}

/* An error here would make NCCL skip the rest of its clean-up, so there never is one. */
enum nccl_result call_close(void *closed)
{
	struct conn *conn = closed;
	struct comm *comm = conn ? enter_by(conn) : NULL;

	if (!comm)
		return NCCL_OK;

	struct hub *hub = conn->hub;

	station_clock(&hub->station);
	if (conn->partner)
		conn_close(conn, FAILURE_NONE);
	else
		listener_close(conn);
	hub_flush(hub);
	return leave(comm, NCCL_OK);
}

enum nccl_result call_finalize(void *context)
{
	if (context)
		process_finalize(context);
	return NCCL_OK;
}
