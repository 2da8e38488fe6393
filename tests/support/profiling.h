/* Makes the calls that NCCL makes of a profiler, through its v5 table. */
#pragma once

#include <stdbool.h>

#include "nccl_abi.h"

enum { PARTS_MOST = 64 };

struct profiled {
	const struct nccl_profiler_v5 *table;
	void *context;
	int events;
};

static inline struct profiled profiled_open(const struct nccl_profiler_v5 *table, uint64_t id,
					    int rank, int size)
{
	struct profiled comm = {.table = table};

	table->init(&comm.context, id, &comm.events, "world", size, size, rank, NULL);
	return comm;
}

static inline void *profiled_start(const struct profiled *comm, struct nccl_event_v5 *event)
{
	void *handle = NULL;

	comm->table->start_event(comm->context, &handle, event);
	return handle;
}

/* NCCL stops these two as soon as the host is done with them. */
static inline void *profiled_pass(const struct profiled *comm, struct nccl_event_v5 *event)
{
	void *handle = profiled_start(comm, event);

	if (handle)
		comm->table->stop_event(handle);
	return handle;
}

/* NCCL stops it when ncclGroupEnd returns. */
static inline void *profiled_start_group(const struct profiled *comm)
{
	return profiled_start(comm, &(struct nccl_event_v5){.kind = NCCL_EVENT_GROUP});
}

static inline void *profiled_call(const struct profiled *comm, void *group, const char *function,
				  size_t count, bool captured)
{
	return profiled_pass(
		comm, &(struct nccl_event_v5){NCCL_EVENT_CALL, group,
					      .details.call = {function, count, "ncclFloat32",
							       .captured = captured}});
}

static inline void *profiled_enter(const struct profiled *comm, const char *function,
				   uint64_t sequence, size_t count, void *call)
{
	return profiled_pass(
		comm,
		&(struct nccl_event_v5){NCCL_EVENT_COLLECTIVE, call,
					.details.collective = {sequence, function, .count = count,
							       .type = "ncclFloat32"}});
}

static inline void *profiled_start_part(const struct profiled *comm, void *collective)
{
	uint64_t kind = comm->events & NCCL_EVENT_KERNEL ? NCCL_EVENT_KERNEL : NCCL_EVENT_TRANSFER;

	return profiled_start(comm, &(struct nccl_event_v5){kind, .parent = collective});
}
