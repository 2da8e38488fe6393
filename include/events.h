/*
 * What the plugin tells its observers. The state file stores these records as they are, and the
 * tracepoint provider turns them into LTTng events, so both always say the same.
 *
 * Times are nanoseconds; points in time are on CLOCK_REALTIME. Text is NUL-terminated when
 * written, but some of it comes from peers, and a reader must not count on that.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "vocabulary.h"

enum {
	HOST_NAME_BYTES = 64,
	JOB_ID_BYTES = 64,
	RAIL_NAME_BYTES = 24,
	DEVICE_RAILS_MAX = 16,
	RANK_UNKNOWN = -1,
};

/* One process of a job. */
struct identity {
	uint64_t process; /* random, and the name of its state file; 0 for "nobody yet" */
	int32_t rank;
	uint32_t pid;		    /* 0 until the peer has answered a probe */
	char host[HOST_NAME_BYTES]; /* may be cut short until then, too */
};

/* One path, as it last appeared. */
struct path_note {
	char rail[RAIL_NAME_BYTES];
	char peer_rail[RAIL_NAME_BYTES]; /* its address, until the peer has told its name */
	uint8_t state;			 /* enum path_state */
	uint8_t result;			 /* enum probe_result */
	uint8_t role;			 /* enum rail_role */
	uint8_t peer_role;
	uint8_t in_reserve; /* it is a standby's path, and other paths to the peer carry the data */
	uint8_t peer_link_down; /* the peer has said that its end has no link */
	uint8_t reserved[2];
};

enum event_kind { EVENT_CONN_STAGE = 1, EVENT_PROBE_RESULT, EVENT_PATH_STATE, EVENT_DEVICE_STATE };

/* A device_state event has no peer. Its `path.rail` is the device's first rail. */
struct event {
	uint64_t comm;
	uint64_t conn;	  /* conn_stage: the same at both ends. A listener has an id of its own. */
	int64_t duration; /* the time spent in `from`, or the time that the probe took */
	struct identity peer;
	struct path_note path; /* probe_result and path_state; the state is the new one */
	uint32_t probe_bytes;  /* probe_result */
	uint32_t attempt;      /* probe_result: 1, plus the failures in a row before it */
	uint8_t kind;	       /* enum event_kind */
	uint8_t direction;     /* conn_stage */
	uint8_t from;	       /* enum stage; or enum path_state, or enum protection */
	uint8_t to;	       /* likewise */
	uint8_t failure;       /* conn_stage, from `failed` on */
	uint8_t device;	       /* device_state: NCCL's index */
	uint8_t reserved[2];
};

/*
 * A connection that waits. Those of one communicator with the same peer, direction, stage and
 * reason share one record, which describes the oldest. A failed connection that has not been
 * closed is listed too, with what it last waited for, because it explains the waits around it.
 */
struct wait {
	uint64_t comm;
	uint64_t conn;
	struct identity peer; /* nobody, for a listener */
	int64_t age;	      /* since it last made progress */
	int64_t peer_silence; /* how long the peer has left every probe unanswered */
	int64_t caller_idle;  /* since NCCL last called about this connection */
	uint32_t connections; /* how many this record stands for */
	uint32_t requests;    /* requests pending on this one */
	uint32_t request;     /* the oldest of them, or a send that is being refused: its number, */
	int32_t request_tag;
	uint64_t request_bytes;
	uint8_t direction;
	uint8_t stage;
	uint8_t reason;	 /* enum wait_reason */
	uint8_t failure; /* enum failure */
	uint8_t stuck;	 /* older than RAILSCOPE_STUCK_AFTER, or failed */
	uint8_t path_count;
	uint8_t reserved[2];
	struct path_note paths[DEVICE_RAILS_MAX]; /* the most telling path of each local rail */
};

/* An error that libfabric's provider reported on one rail, in the provider's own words. */
struct provider_report {
	uint64_t comm;
	int32_t error; /* libfabric's errno, positive */
	int32_t vendor_code;
	char rail[RAIL_NAME_BYTES];
	char operation[16];
	char error_text[64];
	char vendor_text[512];
};

/* Whether the two differ at most in their communicator and their text. */
static inline bool is_same_provider_error(const struct provider_report *a,
					  const struct provider_report *b)
{
	return a->error == b->error && a->vendor_code == b->vendor_code &&
	       !strncmp(a->rail, b->rail, sizeof(a->rail)) &&
	       !strncmp(a->operation, b->operation, sizeof(a->operation));
}

/* A step on the data path. These go to the tracer only. */
struct request_event {
	uint64_t comm;
	uint64_t conn;
	uint64_t bytes;	  /* of the message; of the stripe, for a stripe's stages */
	const char *rail; /* for a stripe's stages, and otherwise "" */
	uint32_t request; /* counts this end's messages from 0, each buffer of a group by itself */
	uint32_t buffer;  /* the receiver's `request`, which joins both ends; a guess while eager */
	uint32_t stripe;
	int32_t tag;
	uint8_t direction;
	uint8_t stage; /* enum request_stage */
};
