/* NCCL's tables, v6 to v12: each version's spelling of the calls, and no logic. */
#include "plugin/nccl/tables.h"
#include "plugin/core/conn.h"
#include "plugin/nccl/alias.h"
#include "plugin/nccl/calls.h"
#include "plugin/nccl/devices.h"
#include "plugin/nccl/profiler.h"
#include "plugin/runtime/context.h"
#include "plugin/runtime/process.h"
#include "plugin/util/numbers.h"

#define EXPORTED __attribute__((visibility("default")))
#define UNUSED	 __attribute__((unused))

#define INIT_V6(abi) \
	static enum nccl_result init_v##abi(nccl_logger logger) \
	{ \
		return process_init(abi, logger, 0, NULL); \
	}

INIT_V6(6)
INIT_V6(7)
INIT_V6(8)
INIT_V6(9)

static enum nccl_result init_v10(nccl_logger logger, UNUSED void *profiler)
{
	return process_init(10, logger, 0, NULL);
}

static enum nccl_result init_comm(int abi, uint64_t id, const struct nccl_config *config,
				  nccl_logger logger, struct comm **comm)
{
	enum nccl_result result = process_init(abi, logger, id, comm);

	if (result)
		return result;
	call_configure(*comm, config);
	alias_load(&ncclNetPlugin_v11, &ncclNetPlugin_v12, &ncclProfiler_v5);
	return NCCL_OK;
}

static enum nccl_result init_v11(void **context, uint64_t id, struct nccl_config *config,
				 nccl_logger logger, UNUSED void *profiler)
{
	struct comm *comm = NULL;
	enum nccl_result result = init_comm(11, id, config, logger, &comm);

	*context = comm ? context_open(comm) : NULL;
	return comm && !*context ? NCCL_SYSTEM_ERROR : result;
}

static enum nccl_result init_v12(void **context, uint64_t id, struct nccl_config *config,
				 nccl_logger logger, UNUSED void *profiler)
{
	struct comm *comm = NULL;
	enum nccl_result result = init_comm(12, id, config, logger, &comm);

	*context = comm;
	return result;
}

static enum nccl_result finalize_v11(void *context)
{
	context_finalize(context);
	return NCCL_OK;
}

/* What an older version has beyond these fields is zero, as it is in the newest. */
#define PROPERTIES(abi, ...) \
	static enum nccl_result properties_v##abi(int device, struct nccl_properties_v##abi *old) \
	{ \
		struct nccl_properties_v12 new; \
		enum nccl_result result = call_properties(device, &new); \
		if (!result) \
			*old = (struct nccl_properties_v##abi){.name = new.name, \
							       .pci_path = new.pci_path, \
							       .guid = new.guid, \
							       .ptr_support = new.ptr_support, \
							       .speed_mbps = new.speed_mbps, \
							       .port = new.port, \
							       .latency_us = new.latency_us, \
							       .max_comms = new.max_comms, \
							       .max_recvs = new.max_recvs, \
							       __VA_ARGS__}; \
		return result; \
	}

static struct nccl_merge_v9 merge_as_v9(const struct nccl_merge_v12 *new)
{
	struct nccl_merge_v9 old = {.count = MIN(new->count, (int)COUNT_OF(old.devices))};

	memcpy(old.devices, new->devices, sizeof(old.devices));
	return old;
}

#define FIELDS_V9 \
	.merge = merge_as_v9(&new.merge), .max_p2p_bytes = new.max_p2p_bytes, \
	.max_coll_bytes = new.max_coll_bytes

PROPERTIES(6, )
PROPERTIES(7, )
PROPERTIES(8, )
PROPERTIES(9, FIELDS_V9)
PROPERTIES(11, FIELDS_V9, .max_multi_request = new.max_multi_request)

#define MERGE(abi) \
	static enum nccl_result merge_v##abi(int *device, struct nccl_merge_v##abi *merge) \
	{ \
		return call_merge(device, merge->devices, merge->count, COUNT_OF(merge->devices)); \
	}

MERGE(9)
MERGE(12)

static enum nccl_result listen_v6(int device, void *handle, void **listener)
{
	return call_listen(NULL, device, handle, listener);
}

static enum nccl_result listen_v11(void *context, int device, void *handle, void **listener)
{
	struct comm *comm = context ? context_use(context) : NULL;

	*listener = NULL;
	return context && !comm ? NCCL_SYSTEM_ERROR : call_listen(comm, device, handle, listener);
}

/* Up to NCCL 2.16 a rank finishes every connect before its first accept, and so does its peer. */
static enum nccl_result connect_v6(int device, void *handle, void **conn)
{
	return call_connect(NULL, device, handle, true, conn);
}

static enum nccl_result connect_v7(int device, void *handle, void **conn, UNUSED void **offload)
{
	return call_connect(NULL, device, handle, false, conn);
}

static enum nccl_result connect_v10(int device, struct nccl_config *config, void *handle,
				    void **conn, UNUSED void **offload)
{
	call_configure(NULL, config);
	return call_connect(NULL, device, handle, false, conn);
}

static enum nccl_result connect_v11(void *context, int device, void *handle, void **conn,
				    UNUSED void **offload)
{
	struct comm *comm = context ? context_use(context) : NULL;

	*conn = NULL;
	return context && !comm ? NCCL_SYSTEM_ERROR
				: call_connect(comm, device, handle, false, conn);
}

static enum nccl_result connect_v12(void *context, int device, void *handle, void **conn,
				    UNUSED void **offload)
{
	return call_connect(context, device, handle, false, conn);
}

static enum nccl_result accept_v7(void *listener, void **conn, UNUSED void **offload)
{
	return call_accept(listener, conn);
}

static enum nccl_result register_v6(void *conn, void *data, int size, int kind, void **memory)
{
	return call_register(conn, data, (unsigned)size, kind, memory);
}

static enum nccl_result isend_v6(void *conn, void *data, int size, int tag, void *memory,
				 void **request)
{
	return call_isend(conn, data, (unsigned)size, tag, memory, request);
}

static enum nccl_result isend_v10(void *conn, void *data, size_t size, int tag, void *memory,
				  UNUSED void *profile, void **request)
{
	return call_isend(conn, data, size, tag, memory, request);
}

static enum nccl_result irecv_v6(void *conn, int count, void **data, int sizes[], int *tags,
				 void **memory, void **request)
{
	size_t wide[MAX_RECVS];

	for (int i = 0; i < count && i < MAX_RECVS; i++)
		wide[i] = (unsigned)sizes[i];
	return call_irecv(conn, count, data, wide, tags, memory, request);
}

static enum nccl_result irecv_v10(void *conn, int count, void **data, size_t *sizes, int *tags,
				  void **memory, UNUSED void **profiles, void **request)
{
	return call_irecv(conn, count, data, sizes, tags, memory, request);
}

/* clang-format off */

/* What is left out is optional, and NULL: device offload and attributes. */
#define EVERY_VERSION \
	.name = "Railscope", .devices = call_devices, .deregister_memory = call_deregister, \
	.register_dmabuf = call_register_dmabuf, .iflush = call_iflush, .test = call_test, \
	.close_send = call_close, .close_recv = call_close, .close_listen = call_close

#define SETUP_V7 .listen = listen_v6, .connect = connect_v7, .accept = accept_v7
#define POST_V6  .isend = isend_v6, .irecv = irecv_v6
#define POST_V10 .register_memory = call_register, .isend = isend_v10, .irecv = irecv_v10

EXPORTED const struct nccl_net_v6 ncclNetPlugin_v6 = {
	EVERY_VERSION, POST_V6, .init = init_v6, .properties = properties_v6,
	.listen = listen_v6, .connect = connect_v6, .accept = call_accept,
	.register_memory = register_v6,
};

EXPORTED const struct nccl_net_v7 ncclNetPlugin_v7 = {
	EVERY_VERSION, SETUP_V7, POST_V6, .init = init_v7, .properties = properties_v7,
	.register_memory = register_v6,
};

EXPORTED const struct nccl_net_v8 ncclNetPlugin_v8 = {
	EVERY_VERSION, SETUP_V7, POST_V6, .init = init_v8, .properties = properties_v8,
	.register_memory = call_register,
};

EXPORTED const struct nccl_net_v9 ncclNetPlugin_v9 = {
	EVERY_VERSION, SETUP_V7, .init = init_v9, .properties = properties_v9,
	.register_memory = call_register, .isend = call_isend, .irecv = call_irecv,
	.merge_devices = merge_v9,
};

EXPORTED const struct nccl_net_v10 ncclNetPlugin_v10 = {
	EVERY_VERSION, POST_V10, .init = init_v10, .properties = properties_v9,
	.listen = listen_v6, .connect = connect_v10, .accept = accept_v7, .merge_devices = merge_v9,
};

EXPORTED const struct nccl_net_v11 ncclNetPlugin_v11 = {
	EVERY_VERSION, POST_V10, .init = init_v11, .properties = properties_v11,
	.listen = listen_v11, .connect = connect_v11, .accept = accept_v7,
	.merge_devices = merge_v9, .finalize = finalize_v11,
};

EXPORTED const struct nccl_net_v12 ncclNetPlugin_v12 = {
	EVERY_VERSION, POST_V10, .init = init_v12, .properties = call_properties,
	.listen = call_listen, .connect = connect_v12, .accept = accept_v7,
	.merge_devices = merge_v12, .finalize = call_finalize,
};

/* clang-format on */
