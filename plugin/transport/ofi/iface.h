/* An iface on libfabric: a domain, a completion queue, an address vector and the endpoints. */
#pragma once

#include "plugin/transport/ofi/provider.h"
#include "plugin/transport/ofi/retired.h"
#include "plugin/transport/ofi/sockets.h"

_Static_assert(sizeof(((struct iface_op *)0)->provider_context) >= sizeof(struct fi_context2),
	       "providers may use a whole fi_context2");

/* With FI_RX_CQ_DATA, each write that arrives uses up a zero-byte receive at the target. */
enum op_kind { OP_RECEIVE, OP_SEND, OP_WRITE, OP_READ, OP_EMPTY_RECEIVE };

/* Registered room for one message. */
struct buffer {
	struct iface_op op;
	void *descriptor;
	destination to; /* of a send */
	_Alignas(16) uint8_t bytes[MESSAGE_BYTES_MAX];
};

/* What opens and closes together. */
struct endpoint_parts {
	struct fid_ep *ep;	       /* NULL while it is closed */
	struct own_vector *own_vector; /* NULL where it shares the iface's */
};

struct ofi_iface {
	struct iface base;
	struct fid_cq *completions;
	const struct quirks *quirks;
	size_t inject_bytes;
	struct list unposted;	    /* receive buffers that the provider has yet to take */
	struct list receiving;	    /* those that it holds */
	struct list empty_receives; /* zero-byte receives that it has yet to take */
	struct list idle;	    /* send buffers */
	struct {
		struct endpoint_parts parts;
		struct list pending; /* all that it holds, but for receive buffers */
		struct list bound;   /* memory, where that belongs to an endpoint */
	} endpoints[ENDPOINT_COUNT];

	struct fi_info *info;
	struct iface_op *empty_receive_memory;
	struct buffer *scrap; /* where reads end up */
	destination own_target;
	struct retired retired;
	struct list presences;

	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *addresses;
	struct fid_eq *events; /* NULL for most providers */
	struct list blocks;    /* the memory of all buffers */
	unsigned block_count;
	struct list parked;
	struct sockets sockets;
	bool renewing; /* cancellations are expected, and are not errors */
};

static inline struct ofi_iface *ofi_iface(struct iface *base)
{
	return owner_of(base, struct ofi_iface, base);
}

/* Counts an error, and tells the owner. */
static inline void ofi_report(struct ofi_iface *iface, struct iface_error error)
{
	iface->base.counters->errors++;
	iface->base.handlers->failed(iface->base.owner, &error);
}

/* The files from top to bottom. What takes a `struct iface` is an operation of `struct transport`.
 */

/* completion.c */
unsigned ofi_poll(struct iface *base);
void ofi_poll_events(struct iface *base);
/* Ends an operation that the provider no longer holds. */
void ofi_finish(struct ofi_iface *iface, struct iface_op *op, bool ok);

/* post.c */
bool ofi_send(struct iface *base, enum endpoint role, destination to, const void *bytes,
	      size_t size);
bool ofi_write(struct iface *base, const struct iface_write *write, struct iface_op *op);
bool ofi_read_back(struct iface *base, const struct iface_memory *memory, const void *at,
		   struct iface_op *op);
void ofi_post_receives(struct ofi_iface *iface);
void ofi_post_empty_receives(struct ofi_iface *iface);

/* endpoint.c */
int ofi_address(struct iface *base, enum endpoint role, struct address *address);
/* Opens the endpoint unless it is open. */
int ofi_need_endpoint(struct ofi_iface *iface, enum endpoint role);
/* Closes an open one. Its completions are still to be read. */
void ofi_retire_endpoint(struct ofi_iface *iface, enum endpoint role);
void ofi_close_endpoints(struct ofi_iface *iface);
/* Removes the files of its `shm` endpoints, which stay open. */
void ofi_unlink_files(const struct ofi_iface *iface);

/* presence.c */
enum presence ofi_presence(struct iface *base, destination to, const struct address *address);
/* The peer's NIC has refused a send. */
void presence_note_refusal(struct ofi_iface *iface, destination to);
/* Forgets what has gone stale by this time. */
void presence_expire(struct ofi_iface *iface, int64_t now);

/* memory.c */
/* The endpoint that such memory must be bound to, or ENDPOINT_COUNT for none. */
enum endpoint ofi_endpoint_for(const struct ofi_iface *iface, const struct memory_range *range);
/* That endpoint must be open. */
int ofi_register(struct ofi_iface *iface, const struct memory_range *range,
		 struct iface_memory *memory);
void ofi_deregister(struct iface_memory *memory);
/* Registers the memory that belongs to this role with its new endpoint: all of it, or none. */
int ofi_bind_memory(struct ofi_iface *iface, enum endpoint role, struct fid_ep *ep);
void ofi_unbind_memory(struct ofi_iface *iface, enum endpoint role);
/* Adds a block of buffers to a list. */
int ofi_add_buffers(struct ofi_iface *iface, struct list *list, enum op_kind kind);
void ofi_free_buffers(struct ofi_iface *iface);

/* vector.c */
destination ofi_resolve(struct iface *base, const struct address *address);
int vector_open(struct ofi_iface *iface, struct fid_av **addresses);
/* Binds the iface's address vector, or else one that it opens for this endpoint. */
int vector_bind(struct ofi_iface *iface, struct endpoint_parts *endpoint);
/* After its endpoint has closed. Accepts NULL. */
void vector_close(struct own_vector *own);
/* From a place in the iface's vector to one in this. Returns 0 if it cannot be had. */
destination vector_translate(struct ofi_iface *iface, struct own_vector *own, destination to);
