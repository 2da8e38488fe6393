/* The one door out for events: to the state file's ring and to the tracer together. */
#pragma once

#include <stdbool.h>

#include "plugin/util/log.h"
#include "tracer.h"

/* Opens the state file and loads the tracer, as the settings say. Fails only for memory. */
bool observe_start(void);

/* In the child of a fork, where another thread may have held any lock. */
void observe_disown(void);

/* A `routine` event tells nothing new. It is traced, but pushes no other out of the ring. */
void observe_event(const struct event *event, bool routine);
void observe_waiting(const struct wait *wait);
/* `rail` may be NULL. */
__attribute__((cold)) void observe_request(struct request_event *event);
void observe_init_failure(enum init_failure reason, const char *message);
/* Logs why connect refuses a handle, and keeps that for `railscope why`. */
void observe_bad_handle(const char *cause);

/* An error as libfabric's provider reported it. Any text may be NULL. */
struct provider_error {
	uint64_t comm;
	const char *rail;
	const char *operation;	/* "send", "receive", "write", "read" or "endpoint" */
	int error;		/* libfabric's errno, positive */
	const char *error_text; /* from fi_strerror */
	int vendor_code;
	const char *
		vendor_text; /* from fi_cq_strerror: may be long, of several lines, and untrusted */
};

/* Logs one line, as a warning if `warn`, and records and traces it. The caller limits the rate. */
void observe_provider_error(const struct provider_error *error, bool warn);

extern const int *observe_requests_wanted;

/* Ask this first, so that the data path builds no event that nobody records. */
static inline bool observing_requests(void)
{
	return __builtin_expect(__atomic_load_n(observe_requests_wanted, __ATOMIC_RELAXED), 0);
}

/* "rank 3 on node7 (pid 4711)", with what is known of that. */
void line_add_identity(struct line *line, const struct identity *who);
/* "eth0 -> eth0 timeout, eth1 -> eth1 ok" */
void line_add_paths(struct line *line, const struct path_note *paths, unsigned count);
