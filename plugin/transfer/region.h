/*
 * Registered memory. Registrations of the very same range share one region, which ends with the
 * last of them. Nothing is kept beyond that, so the cache cannot go stale.
 */
#pragma once

#include "plugin/transfer/conn.h"

struct region {
	struct memory_range range; /* with a dmabuf descriptor of its own */
	unsigned references;
	uint64_t number; /* never 0, and never used again */
	struct lane_memory rails[];
};

/* NCCL's memory handle. */
struct registration {
	struct conn *conn;
	struct region *region;
	unsigned uses; /* by unfinished requests */
	struct list link;
};

/* Fills in the range's `use` and `gpu`. */
enum nccl_result registration_create(struct conn *conn, struct memory_range range,
				     struct registration **registration);
/* Fails the connection if a request still uses it. On return the memory is not touched again. */
void registration_free(struct registration *registration);

static inline bool registration_on_gpu(const struct registration *registration)
{
	return registration && registration->region->range.on_gpu;
}

/* Warns unless the buffer lies in memory that was registered with this connection. */
bool registration_covers(const struct registration *registration, const struct conn *conn,
			 const void *data, size_t size);
