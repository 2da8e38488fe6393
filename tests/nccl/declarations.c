/*
 * Compiles only if include/nccl_abi.h agrees with the installed NCCL. nccl.h has the result codes.
 * Releases before 2.24 also install nccl_net.h, which has the layouts up to v8.
 */
#include <nccl.h>

#include "nccl_abi.h"

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours " is not " #theirs)

SAME(sizeof(enum nccl_result), sizeof(ncclResult_t));
SAME(NCCL_OK, ncclSuccess);
SAME(NCCL_CUDA_ERROR, ncclUnhandledCudaError);
SAME(NCCL_SYSTEM_ERROR, ncclSystemError);
SAME(NCCL_INTERNAL_ERROR, ncclInternalError);
SAME(NCCL_INVALID_ARGUMENT, ncclInvalidArgument);
SAME(NCCL_INVALID_USAGE, ncclInvalidUsage);
#if NCCL_VERSION_CODE >= 21300
SAME(NCCL_REMOTE_ERROR, ncclRemoteError);
#endif

#if NCCL_VERSION_CODE >= 21300 && __has_include(<nccl_net.h>)

/* NCCL's log levels have the same names as ours. */
enum { OUR_LOG_WARN = NCCL_LOG_WARN, OUR_LOG_INFO = NCCL_LOG_INFO };
#define NCCL_LOG_WARN THEIR_LOG_WARN
#define NCCL_LOG_INFO THEIR_LOG_INFO
#include <nccl_net.h>

#ifndef RAILSCOPE_TESTS_UNSHIPPED_NCCL_COMMON_H
SAME(OUR_LOG_WARN, THEIR_LOG_WARN);
SAME(OUR_LOG_INFO, THEIR_LOG_INFO);
SAME(NCCL_SUBSYSTEM_INIT, NCCL_INIT);
SAME(NCCL_SUBSYSTEM_NET, NCCL_NET);
#endif
SAME(NCCL_HANDLE_BYTES, NCCL_NET_HANDLE_MAXSIZE);
SAME(NCCL_MEMORY_HOST, NCCL_PTR_HOST);
SAME(NCCL_MEMORY_CUDA, NCCL_PTR_CUDA);
SAME(NCCL_MEMORY_DMABUF, NCCL_PTR_DMABUF);
_Static_assert(NCCL_RECEIVES_IN_FLIGHT >= NCCL_NET_MAX_REQUESTS, "NCCL posts more receives");

#define SAME_MEMBER(our_type, ours, their_type, theirs) \
	SAME(offsetof(our_type, ours), offsetof(their_type, theirs)); \
	SAME(sizeof(((our_type *)0)->ours), sizeof(((their_type *)0)->theirs))

#define PROPERTY(v, ours, theirs) \
	SAME_MEMBER(struct nccl_properties_##v, ours, ncclNetProperties_##v##_t, theirs)
#define CALL(v, ours, theirs) SAME_MEMBER(struct nccl_net_##v, ours, ncclNet_##v##_t, theirs)

/* clang-format off */

/* Each version has what the one before it has, and more. */
#define SINCE_V6(v) \
	PROPERTY(v, name, name); PROPERTY(v, pci_path, pciPath); PROPERTY(v, guid, guid); \
	PROPERTY(v, ptr_support, ptrSupport); PROPERTY(v, speed_mbps, speed); \
	PROPERTY(v, port, port); PROPERTY(v, latency_us, latency); \
	PROPERTY(v, max_comms, maxComms); PROPERTY(v, max_recvs, maxRecvs); \
	CALL(v, name, name); CALL(v, init, init); CALL(v, devices, devices); \
	CALL(v, properties, getProperties); CALL(v, listen, listen); CALL(v, connect, connect); \
	CALL(v, accept, accept); CALL(v, register_memory, regMr); \
	CALL(v, register_dmabuf, regMrDmaBuf); CALL(v, deregister_memory, deregMr); \
	CALL(v, isend, isend); CALL(v, irecv, irecv); CALL(v, iflush, iflush); CALL(v, test, test); \
	CALL(v, close_send, closeSend); CALL(v, close_recv, closeRecv); \
	CALL(v, close_listen, closeListen); \
	SAME(sizeof(struct nccl_properties_##v), sizeof(ncclNetProperties_##v##_t)); \
	SAME(sizeof(struct nccl_net_##v), sizeof(ncclNet_##v##_t))
#define SINCE_V7(v) SINCE_V6(v); \
	PROPERTY(v, offload_type, netDeviceType); PROPERTY(v, offload_version, netDeviceVersion); \
	CALL(v, offload_memory, getDeviceMr); CALL(v, irecv_consumed, irecvConsumed)
#define SINCE_V8(v) SINCE_V7(v); PROPERTY(v, registration_is_global, regIsGlobal)

/* clang-format on */

SINCE_V6(v6);
#if NCCL_VERSION_CODE >= 21900
SINCE_V7(v7);
#endif
#if NCCL_VERSION_CODE >= 22000
SINCE_V8(v8);
#endif

#endif
