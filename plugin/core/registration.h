/*
 * The registration cache. A communicator's registrations of the very same range share one region,
 * which ends with the last of them. Communicators share none: one that was aborted may still hold
 * a region whose addresses have gone to other memory.
 */
#pragma once

#include "plugin/core/conn.h"

struct region {
	const struct comm *comm;
	struct memory_range range; /* with a dmabuf descriptor of its own */
	unsigned references;
	uint64_t number; /* never 0, and never used again */
	struct list link;
	uint8_t access[DEVICE_RAILS_MAX]; /* enum access */
	struct iface_memory rails[];
};

static inline bool region_is_ready(const struct region *region, unsigned rail)
{
	return region->access[rail] == ACCESS_READY;
}

static inline uint64_t region_key(const struct region *region, unsigned rail)
{
	return region_is_ready(region, rail) ? region->rails[rail].key : KEY_NONE;
}

/*
 * Registers those that the rail lacks, and looks whether a standby's proofs have ended. Returns
 * whether any has become ready.
 */
bool regions_review(struct rail *rail);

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
/* No request may use it, and no write may still be able to reach it. */
void registration_free(struct registration *registration);

static inline bool registration_on_gpu(const struct registration *registration)
{
	return registration && registration->region->range.on_gpu;
}

/* Warns unless the buffer lies in memory that was registered with this connection. */
bool registration_covers(const struct registration *registration, const struct conn *conn,
			 const void *data, size_t size);
