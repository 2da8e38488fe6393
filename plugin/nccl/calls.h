/*
 * NCCL's calls as the newest ABI spells them. Each checks its arguments, takes its worker's
 * lock and hands over. Outputs are always written, since NCCL passes them in uninitialised.
 */
#pragma once

#include <stdbool.h>

#include "nccl_abi.h"

/* For the devices that this communicator has yet to use. The config may be NULL. */
void call_configure(void *context, const struct nccl_config *config);

/* A NULL context stands for the calling thread's communicator. */
enum nccl_result call_listen(void *context, int device, void *handle, void **listener);
/* `early` hands the connection out without waiting for the peer's accept. */
enum nccl_result call_connect(void *context, int device, void *handle, bool early, void **conn);
enum nccl_result call_accept(void *listener, void **conn);

enum nccl_result call_register(void *conn, void *data, size_t size, int kind, void **memory);
enum nccl_result call_register_dmabuf(void *conn, void *data, size_t size, int kind,
				      uint64_t offset, int fd, void **memory);
enum nccl_result call_deregister(void *conn, void *memory);

enum nccl_result call_isend(void *conn, void *data, size_t size, int tag, void *memory,
			    void **request);
enum nccl_result call_irecv(void *conn, int count, void **data, size_t *sizes, int *tags,
			    void **memory, void **request);
enum nccl_result call_iflush(void *conn, int count, void **data, int *sizes, void **memory,
			     void **request);
enum nccl_result call_test(void *request, int *done, int *sizes);

/* For connections and listeners alike. */
enum nccl_result call_close(void *conn);
enum nccl_result call_finalize(void *context);
