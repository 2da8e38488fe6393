/* The inside of a lane, for the files of this directory. */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include "plugin/transport/ofi/resolver.h"
#include "plugin/transport/ofi/retired.h"
#include "plugin/transport/ofi/sockets.h"

_Static_assert(sizeof(((struct lane_op *)0)->provider_context) >= sizeof(struct fi_context2),
	       "providers may use a whole fi_context2");

/* With FI_RX_CQ_DATA, each write that lands uses up an empty receive at the target: a catcher. */
enum op_kind { OP_RECEIVE, OP_SEND, OP_WRITE, OP_READ, OP_CATCH };

/* Registered room for one message. */
struct buffer {
	struct lane_op op;
	void *descriptor;
	_Alignas(16) uint8_t bytes[MESSAGE_BYTES_MAX];
};

struct own_vector;

/* What opens and closes together. */
struct endpoint_parts {
	struct fid_ep *ep;	       /* NULL while it is closed */
	struct own_vector *own_vector; /* NULL where it shares the lane's */
};

struct lane {
	struct fid_cq *completions;
	const struct lane_handlers *handlers;
	void *owner;
	struct rail_counters *counters;
	size_t inject_bytes;
	size_t message_limit;
	struct dialler *dialler; /* NULL for most providers */
	struct list unposted;	 /* receive buffers that the provider has yet to take */
	struct list catchers;	 /* likewise */
	struct list idle;	 /* send buffers */

	struct {
		struct endpoint_parts parts;
		struct list pending; /* all that it holds, but for receive buffers */
		struct list bound;   /* memory, where that belongs to an endpoint */
	} endpoints[ENDPOINT_COUNT];

	const struct nic *nic;
	struct fi_info *info;
	struct lane_op *catcher_memory;
	struct buffer *scrap; /* where reads end up */
	destination own_target;
	struct retired retired;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *addresses;
	struct fid_eq *events; /* NULL for most providers */
	struct list blocks;    /* the memory of all buffers */
	unsigned block_count;
	size_t set_aside; /* of locked memory, for the provider */
	struct list parked;
	struct sockets sockets;
	bool renewing; /* cancellations are expected, and are not errors */
};

/* Opens the endpoint unless it is open. */
int lane_need_endpoint(struct lane *lane, enum endpoint role);
void lane_close_endpoints(struct lane *lane);
/* Removes the files of its `shm` endpoints, which stay open. */
void lane_unlink_files(const struct lane *lane);
void lane_post_receives(struct lane *lane);
/* Ends an operation that the provider no longer holds. */
void lane_finish(struct lane *lane, struct lane_op *op, bool ok);

/* A peer's write has a context of ours only if it has used up a catcher. */
static inline struct lane_op *lane_op_of(const struct lane *lane, void *context, uint64_t flags)
{
	return flags & FI_REMOTE_WRITE && !lane->catcher_memory ? NULL : context;
}

/* Handles one failed completion. Returns -FI_EAGAIN if none is next in the queue. */
int lane_take_error(struct lane *lane);
/* Counts an error that a call has returned, and tells the owner. `explanation` may be NULL. */
void lane_report(struct lane *lane, const char *operation, int error, const char *explanation);

int vector_open(struct lane *lane, struct fid_av **addresses);
/* Binds the lane's address vector, or else one that it opens for this endpoint. */
int vector_bind(struct lane *lane, struct endpoint_parts *endpoint);
/* After its endpoint has closed. Accepts NULL. */
void vector_close(struct own_vector *own);
/* From a place in the lane's vector to one in this. Returns 0 if it cannot be had. */
destination vector_translate(struct lane *lane, struct own_vector *own, destination to);

/* Registers the memory that belongs to this role with its new endpoint: all of it, or none. */
int lane_bind_memory(struct lane *lane, enum endpoint role, struct fid_ep *ep);
void lane_unbind_memory(struct lane *lane, enum endpoint role);

/* Adds a block of buffers to a list. */
int lane_add_buffers(struct lane *lane, struct list *list, enum op_kind kind);
void lane_free_buffers(struct lane *lane);
