/*
 * A profiler that asks for no events. Its init is the one place where NCCL tells a communicator's
 * name and rank. A separate profiler takes this one's place, and then those labels are missing.
 */
#include "plugin/runtime/process.h"

static enum nccl_result init(void **context, uint64_t id, int *event_mask, const char *name,
			     int nodes, int ranks, int rank, nccl_logger logger)
{
	static char no_context;

	(void)nodes, (void)logger;
	*context = &no_context;
	*event_mask = 0;
	process_name_comm(id, name, rank, ranks);
	return NCCL_OK;
}

static enum nccl_result start_event(void *context, void **event, void *description)
{
	(void)context, (void)description;
	*event = NULL;
	return NCCL_OK;
}

static enum nccl_result record_state(void *event, int state, void *arguments)
{
	(void)event, (void)state, (void)arguments;
	return NCCL_OK;
}

static enum nccl_result end(void *unused)
{
	(void)unused;
	return NCCL_OK;
}

__attribute__((visibility("default"))) const struct nccl_profiler_v5 ncclProfiler_v5 = {
	.name = "Railscope",
	.init = init,
	.start_event = start_event,
	.stop_event = end,
	.record_state = record_state,
	.finalize = end,
};
