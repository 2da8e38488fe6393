#include "plugin/telemetry/observe.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "plugin/telemetry/collectives.h"
#include "plugin/telemetry/provider_error.h"
#include "plugin/telemetry/slots.h"
#include "plugin/telemetry/state.h"
#include "plugin/telemetry/trace_gate.h"
#include "plugin/util/clock.h"
#include "plugin/util/settings.h"

#define QUOTE(name)	  #name
#define SYMBOL_NAME(name) QUOTE(name)

static const int no_requests_wanted;
const int *observe_requests_wanted = &no_requests_wanted;

static const struct tracer *tracer;
static struct trace_source source;
static pthread_mutex_t ring_lock = PTHREAD_MUTEX_INITIALIZER;

/* LTTng-UST's threads outlive a dlclose, so the provider is never unloaded. */
static const struct tracer *load_tracer(void)
{
	char path[PATH_MAX];
	Dl_info self;

	if (!dladdr(&source, &self) || !self.dli_fname)
		return NULL;

	const char *slash = strrchr(self.dli_fname, '/');
	int directory = slash ? (int)(slash + 1 - self.dli_fname) : 0;

	snprintf(path, sizeof(path), "%.*s" TRACER_LIBRARY, directory, self.dli_fname);

	void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
	const struct tracer *found = library ? dlsym(library, SYMBOL_NAME(TRACER_SYMBOL)) : NULL;

	if (!found)
		log_info("tracepoints are off: %s", dlerror());
	return found;
}

bool observe_start(void)
{
	if (!settings.trace)
		tracer = NULL;
	else if (!tracer)
		tracer = load_tracer();
	observe_requests_wanted = tracer ? tracer->requests_wanted : &no_requests_wanted;

	if (!state_open())
		return false;
	source.self = state_self;
	memcpy(source.job_id, state->header.job_id, sizeof(source.job_id));
	return true;
}

void observe_disown(void)
{
	ring_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	slots_disown();
	collectives_disown();
	state_disown();
}

/* Readers copy an entry from front to back, so it is written from back to front. */
static void keep_in_ring(const struct event *event)
{
	pthread_mutex_lock(&ring_lock);

	uint64_t number = state->header.event_count + 1;
	struct state_event *entry = &state->events[(number - 1) % STATE_EVENTS];

	if (state_reserve(entry, sizeof(*entry))) {
		__atomic_store_n(&entry->number_again, number, __ATOMIC_SEQ_CST);
		entry->time = clock_wall();
		entry->event = *event;
		__atomic_store_n(&entry->number, number, __ATOMIC_RELEASE);
		__atomic_store_n(&state->header.event_count, number, __ATOMIC_RELEASE);
	}
	pthread_mutex_unlock(&ring_lock);
}

void observe_event(const struct event *event, bool routine)
{
	if (!routine)
		keep_in_ring(event);
	if (!tracer)
		return;
	trace_gate_enter();
	tracer->event(&source, event);
	trace_gate_leave();
}

void observe_waiting(const struct wait *wait)
{
	if (!tracer)
		return;
	trace_gate_enter();
	tracer->waiting(&source, wait);
	trace_gate_leave();
}

void observe_request(struct request_event *event)
{
	event->rail = event->rail ? event->rail : "";
	if (!tracer)
		return;
	trace_gate_enter();
	tracer->request(&source, event);
	trace_gate_leave();
}

void observe_provider_error(const struct provider_error *error, bool warn)
{
	struct provider_report report = provider_error_report(error);

	provider_error_log(error, warn);
	pthread_mutex_lock(&ring_lock);
	if (state)
		provider_error_keep(state->header.provider_errors, &report);
	pthread_mutex_unlock(&ring_lock);
	if (!tracer)
		return;
	trace_gate_enter();
	tracer->provider_error(&source, &report);
	trace_gate_leave();
}

void observe_init_failure(enum init_failure reason, const char *message)
{
	log_warn("cannot start: %s", message);
	if (!state)
		return;
	COPY_TEXT(state->header.init_error, message);
	state->header.init_failures[reason]++;
}

void observe_bad_handle(const char *cause)
{
	log_warn("connect: %s", cause);
	pthread_mutex_lock(&ring_lock);
	if (state) {
		COPY_TEXT(state->header.handle_error, cause);
		state->header.handle_error_time = clock_wall();
	}
	pthread_mutex_unlock(&ring_lock);
}

void line_add_identity(struct line *line, const struct identity *who)
{
	if (!who->process) {
		line_add(line, "a peer not yet known");
		return;
	}
	if (who->rank == RANK_UNKNOWN)
		line_add(line, "the peer on %s", who->host);
	else
		line_add(line, "rank %d on %s", who->rank, who->host);
	if (who->pid)
		line_add(line, " (pid %u)", who->pid);
}

void line_add_paths(struct line *line, const struct path_note *paths, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		line_add(line, "%s%s -> %s %s", i ? ", " : "", paths[i].rail, paths[i].peer_rail,
			 probe_result_name(paths[i].result));
}
