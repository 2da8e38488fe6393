/*
 * The layouts through which NCCL calls a network plugin, ABI v6 to v12. NCCL's packages ship no
 * plugin headers, so they are declared here. Each version is spelled as the parts that it shares
 * with the others, which shows what it changed.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum nccl_result {
	NCCL_OK = 0,
	NCCL_CUDA_ERROR = 1,
	NCCL_SYSTEM_ERROR = 2,
	NCCL_INTERNAL_ERROR = 3,
	NCCL_INVALID_ARGUMENT = 4,
	NCCL_INVALID_USAGE = 5,
	NCCL_REMOTE_ERROR = 6,
};

enum { NCCL_ABI_OLDEST = 6, NCCL_ABI_NEWEST = 12 };
enum { NCCL_MEMORY_HOST = 1, NCCL_MEMORY_CUDA = 2, NCCL_MEMORY_DMABUF = 4 };
enum { NCCL_LOG_WARN = 2, NCCL_LOG_INFO = 3 };
enum { NCCL_SUBSYSTEM_INIT = 0x1, NCCL_SUBSYSTEM_NET = 0x10 };

enum {
	NCCL_HANDLE_BYTES = 128,
	NCCL_RECEIVES_IN_FLIGHT = 32,
	NCCL_OPTIONAL_COMPLETION = 1, /* found in irecv's *request on entry, for LL and LL128 */
	NCCL_TRAFFIC_CLASS_UNSET = -1,
};

typedef void (*nccl_logger)(int level, unsigned long subsystems, const char *file, int line,
			    const char *format, ...);

struct nccl_config {
	int traffic_class;
};

struct nccl_merge_v9 {
	int count;
	int devices[4];
};

struct nccl_merge_v12 {
	int count;
	int devices[8];
};

/* clang-format off */

#define NCCL_PROPERTIES_ID    char *name; char *pci_path; uint64_t guid; int ptr_support
#define NCCL_PROPERTIES_LINK  int speed_mbps; int port; float latency_us; \
			      int max_comms; int max_recvs
#define NCCL_PROPERTIES_KIND  int offload_type; int offload_version
#define NCCL_PROPERTIES_V9(merge_type) \
	NCCL_PROPERTIES_ID; int registration_is_global; int force_flush; NCCL_PROPERTIES_LINK; \
	NCCL_PROPERTIES_KIND; struct merge_type merge; size_t max_p2p_bytes; size_t max_coll_bytes

struct nccl_properties_v6 { NCCL_PROPERTIES_ID; NCCL_PROPERTIES_LINK; };
struct nccl_properties_v7 { NCCL_PROPERTIES_ID; NCCL_PROPERTIES_LINK; NCCL_PROPERTIES_KIND; };
struct nccl_properties_v8 {
	NCCL_PROPERTIES_ID; int registration_is_global; NCCL_PROPERTIES_LINK; NCCL_PROPERTIES_KIND;
};
struct nccl_properties_v9  { NCCL_PROPERTIES_V9(nccl_merge_v9); }; /* v10's too */
struct nccl_properties_v11 { NCCL_PROPERTIES_V9(nccl_merge_v9); int max_multi_request; };
struct nccl_properties_v12 {
	NCCL_PROPERTIES_V9(nccl_merge_v12); int max_multi_request; int16_t rail_id; int16_t plane_id;
};

#define NCCL_CALL(name, ...) enum nccl_result (*name)(__VA_ARGS__)

#define NCCL_CALLS_DEVICES(properties_type) \
	NCCL_CALL(devices, int *count); \
	NCCL_CALL(properties, int device, struct properties_type *properties)

#define NCCL_CALL_LISTEN_V6 NCCL_CALL(listen, int device, void *handle, void **listener)
#define NCCL_CALL_ACCEPT_V7 NCCL_CALL(accept, void *listener, void **conn, void **offload)

#define NCCL_CALLS_SETUP_V7 \
	NCCL_CALL_LISTEN_V6; \
	NCCL_CALL(connect, int device, void *handle, void **conn, void **offload); \
	NCCL_CALL_ACCEPT_V7

#define NCCL_CALLS_MEMORY(size_type) \
	NCCL_CALL(register_memory, void *conn, void *data, size_type size, int kind, void **memory); \
	NCCL_CALL(register_dmabuf, void *conn, void *data, size_t size, int kind, uint64_t offset, \
		  int fd, void **memory); \
	NCCL_CALL(deregister_memory, void *conn, void *memory)

#define NCCL_CALLS_POST_V6(size_type) \
	NCCL_CALL(isend, void *conn, void *data, size_type size, int tag, void *memory, \
		  void **request); \
	NCCL_CALL(irecv, void *conn, int count, void **data, size_type sizes[], int *tags, \
		  void **memory, void **request)

#define NCCL_CALLS_POST_V10 \
	NCCL_CALL(isend, void *conn, void *data, size_t size, int tag, void *memory, void *profile, \
		  void **request); \
	NCCL_CALL(irecv, void *conn, int count, void **data, size_t *sizes, int *tags, \
		  void **memory, void **profiles, void **request)

#define NCCL_CALLS_FINISH \
	NCCL_CALL(iflush, void *conn, int count, void **data, int *sizes, void **memory, \
		  void **request); \
	NCCL_CALL(test, void *request, int *done, int *sizes); \
	NCCL_CALL(close_send, void *conn); \
	NCCL_CALL(close_recv, void *conn); \
	NCCL_CALL(close_listen, void *listener)

/* These, merge_devices and set_attributes may be NULL. */
#define NCCL_CALLS_OFFLOAD \
	NCCL_CALL(offload_memory, void *conn, void *memory, void **pointer); \
	NCCL_CALL(irecv_consumed, void *conn, int count, void *request)

struct nccl_net_v6 {
	const char *name;
	NCCL_CALL(init, nccl_logger logger);
	NCCL_CALLS_DEVICES(nccl_properties_v6);
	NCCL_CALL_LISTEN_V6;
	NCCL_CALL(connect, int device, void *handle, void **conn);
	NCCL_CALL(accept, void *listener, void **conn);
	NCCL_CALLS_MEMORY(int);
	NCCL_CALLS_POST_V6(int);
	NCCL_CALLS_FINISH;
};

#define NCCL_NET_V7(properties_type, memory_size_type, post_size_type) \
	const char *name; \
	NCCL_CALL(init, nccl_logger logger); \
	NCCL_CALLS_DEVICES(properties_type); \
	NCCL_CALLS_SETUP_V7; \
	NCCL_CALLS_MEMORY(memory_size_type); \
	NCCL_CALLS_POST_V6(post_size_type); \
	NCCL_CALLS_FINISH; \
	NCCL_CALLS_OFFLOAD

struct nccl_net_v7 { NCCL_NET_V7(nccl_properties_v7, int, int); };
struct nccl_net_v8 { NCCL_NET_V7(nccl_properties_v8, size_t, int); };

struct nccl_net_v9 {
	NCCL_NET_V7(nccl_properties_v9, size_t, size_t);
	NCCL_CALL(merge_devices, int *device, struct nccl_merge_v9 *merge);
};

struct nccl_net_v10 {
	const char *name;
	NCCL_CALL(init, nccl_logger logger, void *profiler);
	NCCL_CALLS_DEVICES(nccl_properties_v9);
	NCCL_CALL_LISTEN_V6;
	NCCL_CALL(connect, int device, struct nccl_config *config, void *handle, void **conn,
		  void **offload);
	NCCL_CALL_ACCEPT_V7;
	NCCL_CALLS_MEMORY(size_t);
	NCCL_CALLS_POST_V10;
	NCCL_CALLS_FINISH;
	NCCL_CALLS_OFFLOAD;
	NCCL_CALL(merge_devices, int *device, struct nccl_merge_v9 *merge);
};

#define NCCL_NET_V11(properties_type, merge_type) \
	const char *name; \
	NCCL_CALL(init, void **context, uint64_t comm_id, struct nccl_config *config, \
		  nccl_logger logger, void *profiler); \
	NCCL_CALLS_DEVICES(properties_type); \
	NCCL_CALL(listen, void *context, int device, void *handle, void **listener); \
	NCCL_CALL(connect, void *context, int device, void *handle, void **conn, void **offload); \
	NCCL_CALL_ACCEPT_V7; \
	NCCL_CALLS_MEMORY(size_t); \
	NCCL_CALLS_POST_V10; \
	NCCL_CALLS_FINISH; \
	NCCL_CALLS_OFFLOAD; \
	NCCL_CALL(merge_devices, int *device, struct merge_type *merge); \
	NCCL_CALL(finalize, void *context); \
	NCCL_CALL(set_attributes, void *context, void *attributes)

struct nccl_net_v11 { NCCL_NET_V11(nccl_properties_v11, nccl_merge_v9); };
struct nccl_net_v12 { NCCL_NET_V11(nccl_properties_v12, nccl_merge_v12); };

/* The profiler, v2 to v5: NCCL 2.24, 2.26, 2.27 and 2.28 on. Only what Railscope reads is named. */
enum {
	NCCL_EVENT_COLLECTIVE = 1 << 1,
	NCCL_EVENT_P2P = 1 << 2,
	NCCL_EVENT_TRANSFER = 1 << 3, /* a proxy operation: one channel's sends or receives */
	NCCL_EVENT_KERNEL = 1 << 6,   /* one channel of a kernel; from v3 */
	NCCL_EVENT_GROUP = 1 << 8,    /* from its first call until ncclGroupEnd returns; from v5 */
	NCCL_EVENT_CALL = 1 << 9,     /* the program's call of a collective; from v5 */
};

union nccl_event_details {
	struct nccl_collective {
		uint64_t sequence; const char *function; const void *buffers[2]; size_t count;
		int root; const char *type;
		uint8_t channels, warps; const char *algorithm; /* lie here from v4 */
	} collective;
	struct nccl_p2p { const char *function; void *buffer; const char *type; size_t count; int peer; } p2p;
	struct nccl_call {
		const char *function; size_t count; const char *type; int root; void *stream;
		_Bool captured;
	} call;
};

struct nccl_event_v5 { uint64_t kind; void *parent; int rank; union nccl_event_details details; };
struct nccl_event_v4 { uint8_t kind; void *parent; int rank; union nccl_event_details details; };
/* The name and the id are those of a collective's or a p2p's communicator. v3 has the same. */
struct nccl_event_v2 {
	uint8_t kind; void *parent; int rank; const char *comm_name; uint64_t comm_id;
	union nccl_event_details details;
};

#define NCCL_CALLS_EVENTS(event_type) \
	NCCL_CALL(start_event, void *context, void **event, struct event_type *description); \
	NCCL_CALL(stop_event, void *event); \
	NCCL_CALL(record_state, void *event, int state, void *arguments); \
	NCCL_CALL(finalize, void *context)

struct nccl_profiler_v2 {
	const char *name;
	NCCL_CALL(init, void **context, int *event_mask);
	NCCL_CALLS_EVENTS(nccl_event_v2);
};

struct nccl_profiler_v4 {
	const char *name;
	NCCL_CALL(init, void **context, int *event_mask, const char *comm_name, uint64_t comm_id,
		  int nodes, int ranks, int rank, nccl_logger logger);
	NCCL_CALLS_EVENTS(nccl_event_v4);
};

struct nccl_profiler_v5 {
	const char *name;
	NCCL_CALL(init, void **context, uint64_t comm_id, int *event_mask, const char *comm_name,
		  int nodes, int ranks, int rank, nccl_logger logger);
	NCCL_CALLS_EVENTS(nccl_event_v5);
};

/* clang-format on */
