/*
 * The profiler's tables, v2 to v5. A separate profiler takes this one's place, and the names and
 * collectives of communicators are then missing.
 */
#include "plugin/nccl/profiler.h"

#include <stdlib.h>

#include "plugin/runtime/profiling.h"
#include "plugin/util/log.h"
#include "plugin/util/settings.h"

/* The handle of a call that a CUDA graph captures. It is the parent of each replay. */
static char captured;

static bool is_set(const char *variable)
{
	return strtol(getenv(variable) ?: "", NULL, 0);
}

/*
 * From v4, NCCL tells of the start of every transport's transfers, and of
 * the end of the network's.
 */
static bool transfers_end(const struct profiled_comm *comm)
{
	return comm->abi < 4 ||
	       !(is_set("NCCL_P2P_USE_CUDA_MEMCPY") || is_set("NCCL_SHM_USE_CUDA_MEMCPY"));
}

/* Those of CollNet never end either, and NVLS has no others. */
static bool uses_collnet(const char *algorithm)
{
	return algorithm && (algorithm[0] == 'C' || (algorithm[0] == 'N' && !algorithm[4]));
}

/* NCCL reports the first set as it goes. For kernels it has the GPU and a thread do more. */
static int event_mask(const struct profiled_comm *comm)
{
	int entries = NCCL_EVENT_COLLECTIVE | NCCL_EVENT_P2P |
		      (comm->abi >= 5 ? NCCL_EVENT_GROUP | NCCL_EVENT_CALL : 0);

	if (settings.collectives == COLLECTIVES_OFF)
		return 0;
	if (follows_kernels(comm))
		return entries | NCCL_EVENT_KERNEL;
	return entries | (transfers_end(comm) ? NCCL_EVENT_TRANSFER : 0);
}

static enum nccl_result open_comm(const struct profiled_comm *comm, void **context, int *events,
				  nccl_logger logger)
{
	log_use(logger);
	*context = profiling_open(comm);
	*events = event_mask(comm);
	return NCCL_OK;
}

static enum nccl_result init_v5(void **context, uint64_t id, int *events, const char *name,
				int nodes, int ranks, int rank, nccl_logger logger)
{
	(void)nodes;
	return open_comm(&(struct profiled_comm){5, id, name, rank, ranks}, context, events,
			 logger);
}

static enum nccl_result init_v4(void **context, int *events, const char *name, uint64_t id,
				int nodes, int ranks, int rank, nccl_logger logger)
{
	(void)nodes;
	return open_comm(&(struct profiled_comm){4, id, name, rank, ranks}, context, events,
			 logger);
}

static enum nccl_result init_v2(void **context, int *events)
{
	return open_comm(&(struct profiled_comm){2, .rank = RANK_UNKNOWN}, context, events, NULL);
}

static void *enter_collective(void *context, const struct nccl_collective *told, bool from_graph,
			      int abi)
{
	struct call call = {told->function,
			    told->type,
			    told->count,
			    told->sequence,
			    .from_graph = from_graph,
			    .transfers_never_end = abi >= 4 && uses_collnet(told->algorithm)};

	return (void *)tracker_enter(context, &call); /* NOLINT(performance-no-int-to-ptr) */
}

static void *enter_p2p(void *context, const struct nccl_p2p *told)
{
	struct call call = {told->function, told->type, told->count, .peer = told->peer};

	return (void *)tracker_enter(context, &call); /* NOLINT(performance-no-int-to-ptr) */
}

static void *note_call(void *context, void *group, const struct nccl_call *told)
{
	if (told->captured)
		return &captured;
	tracker_note_call(context, (event_handle)group,
			  &(struct call){told->function, told->type, .count = told->count});
	return NULL;
}

/* A part's context may be another process's, and is never touched. */
static void *start(void *context, unsigned kind, void *parent, const union nccl_event_details *told,
		   int abi)
{
	if (kind == NCCL_EVENT_TRANSFER || kind == NCCL_EVENT_KERNEL) {
		/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		return (void *)part_start((event_handle)parent);
	}
	if (!context)
		return NULL;
	if (kind == NCCL_EVENT_COLLECTIVE)
		return enter_collective(context, &told->collective, parent == &captured, abi);
	if (kind == NCCL_EVENT_P2P)
		return enter_p2p(context, &told->p2p);
	if (kind == NCCL_EVENT_GROUP)
		return (void *)group_start(context); /* NOLINT(performance-no-int-to-ptr) */
	return kind == NCCL_EVENT_CALL ? note_call(context, parent, &told->call) : NULL;
}

static enum nccl_result start_v5(void *context, void **event, struct nccl_event_v5 *told)
{
	*event = start(context, (unsigned)told->kind, told->parent, &told->details, 5);
	return NCCL_OK;
}

static enum nccl_result start_v4(void *context, void **event, struct nccl_event_v4 *told)
{
	*event = start(context, told->kind, told->parent, &told->details, 4);
	return NCCL_OK;
}

static enum nccl_result start_v2(void *context, void **event, struct nccl_event_v2 *told)
{
	if (context && (told->kind == NCCL_EVENT_COLLECTIVE || told->kind == NCCL_EVENT_P2P))
		tracker_identify(context, told->comm_id, told->rank);
	*event = start(context, told->kind, told->parent, &told->details, 2);
	return NCCL_OK;
}

static enum nccl_result stop(void *event)
{
	if (event != &captured)
		event_stop((event_handle)event);
	return NCCL_OK;
}

static enum nccl_result record_state(void *event, int state, void *arguments)
{
	(void)event, (void)state, (void)arguments;
	return NCCL_OK;
}

static enum nccl_result finalize(void *context)
{
	if (context)
		profiling_close(context);
	return NCCL_OK;
}

#define EXPORTED __attribute__((visibility("default")))
#define TABLE(init, start) \
	{ \
		"Railscope", init, start, stop, record_state, finalize \
	}

EXPORTED struct nccl_profiler_v5 ncclProfiler_v5 = TABLE(init_v5, start_v5);
EXPORTED struct nccl_profiler_v4 ncclProfiler_v4 = TABLE(init_v4, start_v4);
EXPORTED struct nccl_profiler_v2 ncclProfiler_v3 = TABLE(init_v2, start_v2);
EXPORTED struct nccl_profiler_v2 ncclProfiler_v2 = TABLE(init_v2, start_v2);
