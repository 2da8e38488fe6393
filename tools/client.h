/*
 * Drives any NCCL network plugin the way NCCL does: by dlopen, through one ABI version's table.
 * Every call has one spelling here, whatever the version. The commands and the tests share it.
 */
#pragma once

#include <stdbool.h>

#include "nccl_abi.h"

/* A loaded plugin, and from client_init() on one communicator of it. */
struct client {
	void *library;
	const void *table;
	const char *name;
	int abi;
	void *context; /* from v11 on */
};

/* `abi` is 6 to 12, or 0 for the newest that the plugin has. A failure is explained in `error`. */
bool client_load(struct client *client, const char *path, int abi, char *error, size_t error_size);
void client_unload(struct client *client);

enum nccl_result client_init(struct client *client, uint64_t comm_id, nccl_logger logger);
/* Does nothing before v11. */
enum nccl_result client_finalize(struct client *client);
enum nccl_result client_devices(const struct client *client, int *count);
/* What the version lacks reads as zero. */
enum nccl_result client_properties(const struct client *client, int device,
				   struct nccl_properties_v12 *properties);

enum nccl_result client_listen(const struct client *client, int device, void *handle,
			       void **listener);
enum nccl_result client_connect(const struct client *client, int device, void *handle, void **conn);
enum nccl_result client_accept(const struct client *client, void *listener, void **conn);

enum nccl_result client_register(const struct client *client, void *conn, void *data, size_t size,
				 int kind, void **memory);
/* GPU memory, all of which that descriptor holds. */
enum nccl_result client_register_dmabuf(const struct client *client, void *conn, void *data,
					size_t size, int dmabuf, void **memory);
enum nccl_result client_deregister(const struct client *client, void *conn, void *memory);

/* *request reaches the plugin as the caller left it. */
enum nccl_result client_isend(const struct client *client, void *conn, void *data, size_t size,
			      int tag, void *memory, void **request);
enum nccl_result client_irecv(const struct client *client, void *conn, int count, void **data,
			      size_t *sizes, int *tags, void **memory, void **request);
enum nccl_result client_iflush(const struct client *client, void *conn, int count, void **data,
			       int *sizes, void **memory, void **request);
enum nccl_result client_test(const struct client *client, void *request, int *done, int *sizes);

enum nccl_result client_close_send(const struct client *client, void *conn);
enum nccl_result client_close_recv(const struct client *client, void *conn);
enum nccl_result client_close_listen(const struct client *client, void *listener);

const char *client_result_name(enum nccl_result result);
