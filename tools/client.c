#include "tools/client.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

/* No plugin groups more receives than NCCL's own limit. */
enum { GROUP_MAX = 64 };

#define TABLE(version) ((const struct nccl_net_v##version *)client->table)

/* clang-format off */

/* Calls a member that has one signature in every version, but not one offset. */
#define CALL_ANY(member, ...) \
	(client->abi == 6  ? TABLE(6)->member(__VA_ARGS__) : \
	 client->abi == 7  ? TABLE(7)->member(__VA_ARGS__) : \
	 client->abi == 8  ? TABLE(8)->member(__VA_ARGS__) : \
	 client->abi == 9  ? TABLE(9)->member(__VA_ARGS__) : \
	 client->abi == 10 ? TABLE(10)->member(__VA_ARGS__) : \
	 client->abi == 11 ? TABLE(11)->member(__VA_ARGS__) : \
			     TABLE(12)->member(__VA_ARGS__))

/* clang-format on */

static const void *find_table(void *library, int abi)
{
	char symbol[32];

	snprintf(symbol, sizeof(symbol), "ncclNetPlugin_v%d", abi);
	return dlsym(library, symbol);
}

bool client_load(struct client *client, const char *path, int abi, char *error, size_t error_size)
{
	if (abi && (abi < NCCL_ABI_OLDEST || abi > NCCL_ABI_NEWEST)) {
		snprintf(error, error_size, "ABI v%d is not one of v%d to v%d", abi,
			 NCCL_ABI_OLDEST, NCCL_ABI_NEWEST);
		return false;
	}

	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);

	if (!library) {
		snprintf(error, error_size, "%s", dlerror());
		return false;
	}

	int oldest = abi ? abi : NCCL_ABI_OLDEST;

	for (int version = abi ? abi : NCCL_ABI_NEWEST; version >= oldest; version--) {
		const void *table = find_table(library, version);

		if (table) {
			*client =
				(struct client){.library = library, .table = table, .abi = version};
			client->name = TABLE(6)->name; /* first in every version */
			return true;
		}
	}

	if (abi)
		snprintf(error, error_size, "%s does not export ncclNetPlugin_v%d", path, abi);
	else
		snprintf(error, error_size,
			 "%s is no NCCL network plugin: it exports none of ncclNetPlugin_v%d to "
			 "_v%d",
			 path, NCCL_ABI_OLDEST, NCCL_ABI_NEWEST);
	dlclose(library);
	return false;
}

void client_unload(struct client *client)
{
	if (client->library)
		dlclose(client->library);
	*client = (struct client){0};
}

enum nccl_result client_init(struct client *client, uint64_t comm_id, nccl_logger logger)
{
	struct nccl_config config = {.traffic_class = NCCL_TRAFFIC_CLASS_UNSET};

	client->context = NULL;
	switch (client->abi) {
	case 6:
		return TABLE(6)->init(logger);
	case 7:
		return TABLE(7)->init(logger);
	case 8:
		return TABLE(8)->init(logger);
	case 9:
		return TABLE(9)->init(logger);
	case 10:
		return TABLE(10)->init(logger, NULL);
	case 11:
		return TABLE(11)->init(&client->context, comm_id, &config, logger, NULL);
	default:
		return TABLE(12)->init(&client->context, comm_id, &config, logger, NULL);
	}
}

enum nccl_result client_finalize(struct client *client)
{
	void *context = client->context;

	client->context = NULL;
	if (client->abi < 11)
		return NCCL_OK;
	return client->abi == 11 ? TABLE(11)->finalize(context) : TABLE(12)->finalize(context);
}

enum nccl_result client_devices(const struct client *client, int *count)
{
	return CALL_ANY(devices, count);
}

/*
 * NCCL hands properties over uninitialised. Filling them with a pattern shows a field that the
 * plugin forgot to set.
 */
#define ASK_PROPERTIES(version, theirs) \
	(memset(&(theirs), 0xa5, sizeof(theirs)), TABLE(version)->properties(device, &(theirs)))

#define COPY_V6(theirs) \
	.name = (theirs).name, .pci_path = (theirs).pci_path, .guid = (theirs).guid, \
	.ptr_support = (theirs).ptr_support, .speed_mbps = (theirs).speed_mbps, \
	.port = (theirs).port, .latency_us = (theirs).latency_us, .max_comms = (theirs).max_comms, \
	.max_recvs = (theirs).max_recvs
#define COPY_V7(theirs) \
	COPY_V6(theirs), .offload_type = (theirs).offload_type, \
			 .offload_version = (theirs).offload_version
#define COPY_V8(theirs) COPY_V7(theirs), .registration_is_global = (theirs).registration_is_global
#define COPY_V9(theirs) \
	COPY_V8(theirs), .force_flush = (theirs).force_flush, .merge = widen(&(theirs).merge), \
			 .max_p2p_bytes = (theirs).max_p2p_bytes, \
			 .max_coll_bytes = (theirs).max_coll_bytes

static struct nccl_merge_v12 widen(const struct nccl_merge_v9 *merge)
{
	struct nccl_merge_v12 wide = {.count = merge->count};

	memcpy(wide.devices, merge->devices, sizeof(merge->devices));
	return wide;
}

enum nccl_result client_properties(const struct client *client, int device,
				   struct nccl_properties_v12 *properties)
{
	struct nccl_properties_v6 v6;
	struct nccl_properties_v7 v7;
	struct nccl_properties_v8 v8;
	struct nccl_properties_v9 v9;
	struct nccl_properties_v11 v11;
	enum nccl_result result;

	switch (client->abi) {
	case 6:
		result = ASK_PROPERTIES(6, v6);
		*properties = (struct nccl_properties_v12){COPY_V6(v6)};
		return result;
	case 7:
		result = ASK_PROPERTIES(7, v7);
		*properties = (struct nccl_properties_v12){COPY_V7(v7)};
		return result;
	case 8:
		result = ASK_PROPERTIES(8, v8);
		*properties = (struct nccl_properties_v12){COPY_V8(v8)};
		return result;
	case 9:
	case 10:
		result = client->abi == 9 ? ASK_PROPERTIES(9, v9) : ASK_PROPERTIES(10, v9);
		*properties = (struct nccl_properties_v12){COPY_V9(v9)};
		return result;
	case 11:
		result = ASK_PROPERTIES(11, v11);
		*properties = (struct nccl_properties_v12){
			COPY_V9(v11), .max_multi_request = v11.max_multi_request};
		return result;
	default:
		return ASK_PROPERTIES(12, *properties);
	}
}

enum nccl_result client_listen(const struct client *client, int device, void *handle,
			       void **listener)
{
	switch (client->abi) {
	case 6:
		return TABLE(6)->listen(device, handle, listener);
	case 7:
		return TABLE(7)->listen(device, handle, listener);
	case 8:
		return TABLE(8)->listen(device, handle, listener);
	case 9:
		return TABLE(9)->listen(device, handle, listener);
	case 10:
		return TABLE(10)->listen(device, handle, listener);
	case 11:
		return TABLE(11)->listen(client->context, device, handle, listener);
	default:
		return TABLE(12)->listen(client->context, device, handle, listener);
	}
}

enum nccl_result client_connect(const struct client *client, int device, void *handle, void **conn)
{
	struct nccl_config config = {.traffic_class = NCCL_TRAFFIC_CLASS_UNSET};
	void *offload = NULL;

	switch (client->abi) {
	case 6:
		return TABLE(6)->connect(device, handle, conn);
	case 7:
		return TABLE(7)->connect(device, handle, conn, &offload);
	case 8:
		return TABLE(8)->connect(device, handle, conn, &offload);
	case 9:
		return TABLE(9)->connect(device, handle, conn, &offload);
	case 10:
		return TABLE(10)->connect(device, &config, handle, conn, &offload);
	case 11:
		return TABLE(11)->connect(client->context, device, handle, conn, &offload);
	default:
		return TABLE(12)->connect(client->context, device, handle, conn, &offload);
	}
}

enum nccl_result client_accept(const struct client *client, void *listener, void **conn)
{
	void *offload = NULL;

	switch (client->abi) {
	case 6:
		return TABLE(6)->accept(listener, conn);
	case 7:
		return TABLE(7)->accept(listener, conn, &offload);
	case 8:
		return TABLE(8)->accept(listener, conn, &offload);
	case 9:
		return TABLE(9)->accept(listener, conn, &offload);
	case 10:
		return TABLE(10)->accept(listener, conn, &offload);
	case 11:
		return TABLE(11)->accept(listener, conn, &offload);
	default:
		return TABLE(12)->accept(listener, conn, &offload);
	}
}

enum nccl_result client_register(const struct client *client, void *conn, void *data, size_t size,
				 int kind, void **memory)
{
	if (client->abi < 8 && size > INT_MAX)
		return NCCL_INVALID_ARGUMENT;

	switch (client->abi) {
	case 6:
		return TABLE(6)->register_memory(conn, data, (int)size, kind, memory);
	case 7:
		return TABLE(7)->register_memory(conn, data, (int)size, kind, memory);
	case 8:
		return TABLE(8)->register_memory(conn, data, size, kind, memory);
	case 9:
		return TABLE(9)->register_memory(conn, data, size, kind, memory);
	case 10:
		return TABLE(10)->register_memory(conn, data, size, kind, memory);
	case 11:
		return TABLE(11)->register_memory(conn, data, size, kind, memory);
	default:
		return TABLE(12)->register_memory(conn, data, size, kind, memory);
	}
}

enum nccl_result client_register_dmabuf(const struct client *client, void *conn, void *data,
					size_t size, int dmabuf, void **memory)
{
	return CALL_ANY(register_dmabuf, conn, data, size, NCCL_MEMORY_CUDA, 0, dmabuf, memory);
}

enum nccl_result client_deregister(const struct client *client, void *conn, void *memory)
{
	return CALL_ANY(deregister_memory, conn, memory);
}

enum nccl_result client_isend(const struct client *client, void *conn, void *data, size_t size,
			      int tag, void *memory, void **request)
{
	if (client->abi < 9 && size > INT_MAX)
		return NCCL_INVALID_ARGUMENT;

	switch (client->abi) {
	case 6:
		return TABLE(6)->isend(conn, data, (int)size, tag, memory, request);
	case 7:
		return TABLE(7)->isend(conn, data, (int)size, tag, memory, request);
	case 8:
		return TABLE(8)->isend(conn, data, (int)size, tag, memory, request);
	case 9:
		return TABLE(9)->isend(conn, data, size, tag, memory, request);
	case 10:
		return TABLE(10)->isend(conn, data, size, tag, memory, NULL, request);
	case 11:
		return TABLE(11)->isend(conn, data, size, tag, memory, NULL, request);
	default:
		return TABLE(12)->isend(conn, data, size, tag, memory, NULL, request);
	}
}

static enum nccl_result irecv_with_int_sizes(const struct client *client, void *conn, int count,
					     void **data, const size_t *sizes, int *tags,
					     void **memory, void **request)
{
	int narrow[GROUP_MAX] = {0};

	for (int i = 0; i < count; i++) {
		if (sizes[i] > INT_MAX)
			return NCCL_INVALID_ARGUMENT;
		narrow[i] = (int)sizes[i];
	}

	switch (client->abi) {
	case 6:
		return TABLE(6)->irecv(conn, count, data, narrow, tags, memory, request);
	case 7:
		return TABLE(7)->irecv(conn, count, data, narrow, tags, memory, request);
	default:
		return TABLE(8)->irecv(conn, count, data, narrow, tags, memory, request);
	}
}

enum nccl_result client_irecv(const struct client *client, void *conn, int count, void **data,
			      size_t *sizes, int *tags, void **memory, void **request)
{
	static void *no_profiles[GROUP_MAX];

	if (count > GROUP_MAX)
		return NCCL_INVALID_ARGUMENT;

	switch (client->abi) {
	case 9:
		return TABLE(9)->irecv(conn, count, data, sizes, tags, memory, request);
	case 10:
		return TABLE(10)->irecv(conn, count, data, sizes, tags, memory, no_profiles,
					request);
	case 11:
		return TABLE(11)->irecv(conn, count, data, sizes, tags, memory, no_profiles,
					request);
	case 12:
		return TABLE(12)->irecv(conn, count, data, sizes, tags, memory, no_profiles,
					request);
	default:
		return irecv_with_int_sizes(client, conn, count, data, sizes, tags, memory,
					    request);
	}
}

enum nccl_result client_iflush(const struct client *client, void *conn, int count, void **data,
			       int *sizes, void **memory, void **request)
{
	return CALL_ANY(iflush, conn, count, data, sizes, memory, request);
}

enum nccl_result client_test(const struct client *client, void *request, int *done, int *sizes)
{
	return CALL_ANY(test, request, done, sizes);
}

enum nccl_result client_close_send(const struct client *client, void *conn)
{
	return CALL_ANY(close_send, conn);
}

enum nccl_result client_close_recv(const struct client *client, void *conn)
{
	return CALL_ANY(close_recv, conn);
}

enum nccl_result client_close_listen(const struct client *client, void *listener)
{
	return CALL_ANY(close_listen, listener);
}

const char *client_result_name(enum nccl_result result)
{
	static const char *const names[] = {
		[NCCL_OK] = "success",
		[NCCL_CUDA_ERROR] = "CUDA error",
		[NCCL_SYSTEM_ERROR] = "system error",
		[NCCL_INTERNAL_ERROR] = "internal error",
		[NCCL_INVALID_ARGUMENT] = "invalid argument",
		[NCCL_INVALID_USAGE] = "invalid usage",
		[NCCL_REMOTE_ERROR] = "remote error",
	};

	return (unsigned)result <= NCCL_REMOTE_ERROR ? names[result] : "unknown result";
}
