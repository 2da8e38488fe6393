/*
 * One communicator's use of one NIC: a domain, a completion queue, an address vector and a few
 * endpoints. A lane has no lock of its own.
 *
 * Handlers run inside lane_poll() and lane_renew(), and must not call either.
 */
#pragma once

#include "metrics.h"
#include "plugin/transport/ofi/nic.h"
#include "plugin/util/list.h"

/*
 * Closing an endpoint is the only way to cancel what it holds, so each thing that may need
 * cancelling has an endpoint to itself. All but the first open when they are first used.
 */
enum endpoint {
	ENDPOINT_MESSAGES, /* receives all messages, and sends them; lasts as long as the lane */
	ENDPOINT_SPARE,	   /* sends messages on paths whose first connection has stalled */
	ENDPOINT_SCOUT,	   /* sends probes on paths that do not answer; renewed to dial afresh */
	ENDPOINT_WRITER,   /* posts RDMA writes; renewed to stop reading the caller's buffers */
	ENDPOINT_TARGET,   /* is written to; renewed to stop writing to the caller's buffers */
	ENDPOINT_COUNT,
};

/* More than a jumbo frame, so that a probe of this size tests any MTU. */
enum { MESSAGE_BYTES_MAX = 10 * KIB, MESSAGE_BYTES_ASSURED = 8 * KIB };

/* An address that a lane has resolved. 0 is none. */
typedef uint64_t destination;

/* Belongs to the lane from an accepted post until its handler. */
struct lane_op {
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

/* A range as one lane knows it. It stays where it is, and so does the range, until deregistered. */
struct lane_memory {
	const struct memory_range *range;
	struct list link;
	struct fid_mr *registration;
	void *descriptor;
	uint64_t key;
};

struct lane_write {
	destination to;
	const void *from;
	size_t size;
	const struct lane_memory *memory;
	uint64_t address;
	uint64_t key;
	uint32_t data; /* for the target's `landed` handler */
};

struct lane_error {
	const char *operation;	 /* "send", "receive", "write", "read" or "endpoint" */
	int error;		 /* libfabric's, as a positive number */
	int vendor_code;	 /* 0 for none */
	const char *vendor_text; /* may be NULL */
};

struct lane_handlers {
	void (*message)(void *owner, const void *bytes, size_t size);
	void (*landed)(void *owner, uint32_t data);
	/* The source buffer is free again. Whether the data arrived, `ok` does not tell. */
	void (*written)(void *owner, struct lane_op *op, bool ok);
	void (*read)(void *owner, struct lane_op *op, bool ok);
	/* Only informs, and so may run inside any call. An operation that fails also ends above. */
	void (*failed)(void *owner, const struct lane_error *error);
};

struct lane;

/* Functions that return an int return 0 or a negative libfabric error. */
const char *lane_error_text(int error);
/* Adds that text for an error in opening a lane, and what to do about it. */
void lane_explain_error(struct line *line, const struct nic *nic, int error);

/* The traffic class is NCCL's: an IP type-of-service byte, or -1. */
int lane_open(const struct nic *nic, int traffic_class, const struct lane_handlers *handlers,
	      void *owner, struct rail_counters *counters, struct lane **lane);
/* Runs no handler. Every registration must have been closed. */
void lane_close(struct lane *lane);
/* Makes the sockets that it has by now close-on-exec. */
void lane_seal(const struct lane *lane);
/* At exit, in place of a close: removes what would outlast the process. */
void lane_abandon(const struct lane *lane);
/* In the child of a fork. */
void lanes_disown(void);

int lane_address(struct lane *lane, enum endpoint role, struct address *address);
/* At most MESSAGE_BYTES_MAX, and at least MESSAGE_BYTES_ASSURED. */
size_t lane_message_limit(const struct lane *lane);
destination lane_resolve(struct lane *lane, const struct address *address);

/* Each returns false if the post must be tried again. lane_send() copies what it sends. */
bool lane_send(struct lane *lane, enum endpoint role, destination to, const void *bytes,
	       size_t size);
bool lane_write(struct lane *lane, const struct lane_write *write, struct lane_op *op);

/* Has this lane's own NIC read a byte of target memory. The writer posts it. */
bool lane_read_back(struct lane *lane, const struct lane_memory *memory, const void *at,
		    struct lane_op *op);

/* Returns how many completions it handled. */
unsigned lane_poll(struct lane *lane);
/* Reports the errors that belong to no operation. They can wait for some milliseconds. */
void lane_poll_events(struct lane *lane);

/*
 * Closes an endpoint and handles all that it leaves behind; the next one has another address.
 * On return the old one touches no memory, and all its operations have been reported.
 */
void lane_renew(struct lane *lane, enum endpoint role);
/* No peer will write to an earlier target again, so new endpoints may have those addresses. */
void lane_forget_targets(struct lane *lane);

int lane_register(struct lane *lane, const struct memory_range *range, struct lane_memory *memory);
/* Harmless on zeroed memory. */
void lane_deregister(struct lane_memory *memory);
/* Whether target memory gets new keys each time that the target is renewed. */
bool nic_keys_end_with_target(const struct nic *nic);
/* What a peer must name to write to `at`, in memory that was registered from `base`. */
uint64_t nic_remote_address(const struct nic *nic, const void *base, const void *at);
