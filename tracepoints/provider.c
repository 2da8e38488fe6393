/* The library that the plugin loads where LTTng-UST is installed. */
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "tracepoints/provider.h"

#include "tracepoints/path_list.h"

static void trace_event(const struct trace_source *source, const struct event *event)
{
	switch (event->kind) {
	case EVENT_CONN_STAGE:
		lttng_ust_tracepoint(railscope, conn_stage, source, event);
		break;
	case EVENT_PROBE_RESULT:
		lttng_ust_tracepoint(railscope, probe_result, source, event);
		break;
	case EVENT_PATH_STATE:
		lttng_ust_tracepoint(railscope, path_state, source, event);
		break;
	case EVENT_DEVICE_STATE:
		lttng_ust_tracepoint(railscope, device_state, source, event);
		break;
	default:
		break;
	}
}

static void trace_waiting(const struct trace_source *source, const struct wait *wait)
{
	char paths[PATH_LIST_BYTES];

	if (!lttng_ust_tracepoint_enabled(railscope, conn_waiting))
		return;
	path_list_format(wait, paths);
	lttng_ust_do_tracepoint(railscope, conn_waiting, source, wait, paths);
}

static void trace_request(const struct trace_source *source, const struct request_event *event)
{
	lttng_ust_tracepoint(railscope, request_stage, source, event);
}

static void trace_provider_error(const struct trace_source *source,
				 const struct provider_report *report)
{
	lttng_ust_tracepoint(railscope, provider_error, source, report);
}

__attribute__((visibility("default"))) const struct tracer TRACER_SYMBOL = {
	.event = trace_event,
	.waiting = trace_waiting,
	.request = trace_request,
	.provider_error = trace_provider_error,
	.requests_wanted = &lttng_ust_tracepoint_railscope___request_stage.state,
};
