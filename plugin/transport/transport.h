/*
 * The interface between the protocol and a fabric. An iface is one worker's use of one NIC: a
 * completion queue and a few endpoints. The worker's lock covers it.
 *
 * Handlers run inside the polls and the calls that cancel, and must not call those. Functions that
 * return an int return 0 or a negative error, which `error_text` explains.
 */
#pragma once

#include "metrics.h"
#include "plugin/transport/nic.h"
#include "plugin/util/list.h"
#include "plugin/util/log.h"

/*
 * Closing an endpoint is the only way to cancel what it holds, so each thing that may need
 * cancelling has an endpoint to itself. All but the first open when they are first used.
 *
 * A transport that `revokes_by_peer` cancels writes with `close_target` and `disconnect` instead.
 * It has a target for each peer, and its writer posts only reads.
 */
enum endpoint {
	ENDPOINT_PRIMARY, /* receives all messages, and sends them; lasts as long as the iface */
	ENDPOINT_BACKUP,  /* sends messages on paths whose primary connection has stalled */
	ENDPOINT_PROBE,	  /* sends probes on paths that do not answer; renewed to dial afresh */
	ENDPOINT_WRITER,  /* posts RDMA writes; renewed to stop reading the caller's buffers */
	ENDPOINT_TARGET,  /* is written to; renewed to revoke writes to the caller's buffers */
	ENDPOINT_COUNT,
};

/* More than a jumbo frame, so that a probe of this size tests any MTU. */
enum { MESSAGE_BYTES_MAX = 10 * KIB, MESSAGE_BYTES_ASSURED = 8 * KIB };

/* An address that an iface has resolved. 0 is none. */
typedef uint64_t destination;

/* What the peer's kernel or NIC says of an address, which needs no help from the peer's process. */
enum presence { PRESENCE_UNKNOWN, PRESENCE_LISTENING, PRESENCE_REFUSED };

/* Belongs to the iface from an accepted post until its handler. */
struct iface_op {
	void *provider_context[8];
	struct list link;
	uint8_t kind;
};

enum memory_use { MEMORY_SOURCE, MEMORY_TARGET, MEMORY_MESSAGES };

struct memory_range {
	char *base;
	size_t size;
	enum memory_use use;
	bool on_gpu;
	bool by_dmabuf;
	int gpu;
	int dmabuf;
	uint64_t dmabuf_offset; /* of `base` */
};

/* A range as one iface knows it. Neither may move until it is deregistered. */
struct iface_memory {
	const struct memory_range *range;
	struct list link;
	void *registration;
	void *descriptor;
	uint64_t key;
};

struct iface_write {
	destination to;
	const void *from;
	size_t size;
	const struct iface_memory *memory;
	uint64_t address;
	uint64_t key;
	uint32_t immediate; /* for the target's `write_received` */
};

struct iface_error {
	const char *operation;	 /* "send", "receive", "write", "read" or "endpoint" */
	int error;		 /* as a positive number */
	int vendor_code;	 /* 0 for none */
	const char *vendor_text; /* may be NULL */
	destination about;	 /* where the other end's messages go, if that end is known */
	bool unusual;		 /* a healthy job never meets it */
};

struct iface_handlers {
	void (*message)(void *owner, const void *bytes, size_t size);
	void (*write_received)(void *owner, uint32_t immediate);
	/* The source buffer is free again. Whether the data arrived, `ok` does not tell. */
	void (*write_done)(void *owner, struct iface_op *op, bool ok);
	void (*read_done)(void *owner, struct iface_op *op, bool ok);
	/* Only informs, and so may run inside any call. An operation that fails also ends above. */
	void (*failed)(void *owner, const struct iface_error *error);
};

/* A back end's own struct begins with this. The caller of `open` fills in the first five. */
struct iface {
	const struct nic *nic;
	const struct iface_handlers *handlers;
	void *owner;
	struct rail_counters *counters;
	int traffic_class;    /* NCCL's: an IP type-of-service byte, or -1 */
	size_t message_limit; /* from MESSAGE_BYTES_ASSURED to MESSAGE_BYTES_MAX */
};

struct transport {
	int (*open)(const struct iface *wanted, struct iface **opened);
	/* Runs no handler. All memory must have been deregistered. */
	void (*close)(struct iface *iface);
	/* With `revokes_by_peer`, each call for ENDPOINT_TARGET opens another target. */
	int (*address)(struct iface *iface, enum endpoint role, struct address *address);
	destination (*resolve)(struct iface *iface, const struct address *address);
	/* Looks afresh for the way to a destination that does not answer. May be NULL. */
	void (*reroute)(struct iface *iface, destination to);
	/* The answer may take a round trip, so the caller asks again while it is unknown. */
	enum presence (*presence)(struct iface *iface, destination to,
				  const struct address *address);

	int (*register_memory)(struct iface *iface, const struct memory_range *range,
			       struct iface_memory *memory);
	/* Harmless on zeroed memory. */
	void (*deregister_memory)(struct iface_memory *memory);

	/* Each of these three returns false if it must be tried again. `send` copies the bytes. */
	bool (*send)(struct iface *iface, enum endpoint role, destination to, const void *bytes,
		     size_t size);
	bool (*write)(struct iface *iface, const struct iface_write *write, struct iface_op *op);
	/* Has this iface's own NIC read a byte of target memory. The writer posts it. */
	bool (*read_back)(struct iface *iface, const struct iface_memory *memory, const void *at,
			  struct iface_op *op);

	/* Returns how many completions it has handled. */
	unsigned (*poll)(struct iface *iface);
	/* Does what can wait some milliseconds, such as errors that belong to no operation. */
	void (*poll_events)(struct iface *iface);

	/*
	 * Closes an endpoint; the next one of that role has another address. On return the old one
	 * touches no memory, and all its operations have been reported. For ENDPOINT_PRIMARY, which
	 * is renewed only when the NIC has a new address, that holds for all endpoints.
	 */
	void (*renew)(struct iface *iface, enum endpoint role);
	/* At exit, in place of `close`: finishes or removes what would outlast the process. */
	void (*abandon)(struct iface *iface);

	/* With `revokes_by_peer`. The first two end one peer's writes as `renew` ends everybody's.
	 */
	void (*close_target)(struct iface *iface, const struct address *target);
	void (*disconnect)(struct iface *iface, destination target);
	/* Frees what idle connections hold. The destination stays valid, and no handler runs. */
	void (*forget)(struct iface *iface, destination to);
	/* Without it. No peer will write to an earlier target again, so its address may be reused.
	 */
	void (*forget_targets)(struct iface *iface);

	/* These may be NULL. The first sets close-on-exec and the like on new descriptors. */
	void (*tend_descriptors)(struct iface *iface);
	void (*before_fork)(void);
	void (*after_fork)(bool in_child);

	const char *(*error_text)(int error);
	/* Adds that text for an error of `open`, and the remedy. */
	void (*explain_error)(struct line *line, const struct nic *nic, int error);
};

const struct transport *transport_of(const struct nic *nic);

/* For every back end. */
void transports_before_fork(void);
void transports_after_fork(bool in_child);
