/*
 * What is known about a job's processes, from traces and from state files alike.
 *
 * A point in time is on the clock of the process that it belongs to. Hosts' clocks may be far
 * apart, so the diagnosis rests on ages, and on the order of things within one process.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "common/text.h"
#include "order.h"
#include "tools/trace/provider_errors.h"
#include "tools/why/rail_evidence.h"

/* conn_waiting repeats each second, so a process that lets this pass without it waits no longer. */
#define WAIT_REPEATS_WITHIN_NS (1750 * NS_PER_MS)

/* Over TCP, a dead process's host refuses its peers, and they fail within this. */
#define REFUSED_WITHIN_NS (3 * NS_PER_S)

/* clang-format off */
#define PRESENCES(X) \
	X(PRESENCE_UNSEEN,  "unseen")  /* only named by its peers */ \
	X(PRESENCE_RUNNING, "running") \
	X(PRESENCE_STOPPED, "stopped") \
	X(PRESENCE_EXITED,  "exited") \
	X(PRESENCE_KILLED,  "killed") \
	X(PRESENCE_QUIET,   "quiet")   /* its signs of life end well before its neighbours' */ \
	X(PRESENCE_UNKNOWN, "unknown") /* its state file may be a copy, which holds no lock */

VOCABULARY(presence, PRESENCES, PRESENCE_COUNT)
/* clang-format on */

struct seen_rail {
	struct state_rail rail;
	struct rail_pace pace;
};

/* As struct state_activity, with no more room than it needs. */
struct seen_activity {
	int64_t time;
	int64_t second;
	uint32_t seconds;
	uint32_t rail_count, comm_count, collectives_count;
	struct seen_rail *rails;
	struct comm_pace *comms;
	struct comm_collectives *collectives;
};

struct process {
	struct identity id;
	char job_id[JOB_ID_BYTES];
	enum presence presence;
	unsigned attempt; /* an index into the evidence's */
	bool is_history;  /* a later attempt or job is in the evidence too */
	unsigned source;  /* the trace or directory that last showed it, counted from 1 */
	int64_t last_seen;
	int64_t quiet_for; /* from then to the end of its source */
	int64_t last_connected;
	bool host_traced;  /* a whole trace holds events from its host */
	bool waits_missed; /* its source is too short, or too lossy, to show every wait */

	/* From a state file only. */
	bool has_state_file;
	bool in_place; /* its file is no copy */
	bool was_stopped;
	bool has_comms;
	int exit_status; /* -1 if it is not known */
	int64_t started;
	int64_t heartbeat;
	int64_t stuck_after;
	int64_t recovered_from; /* the time of an abort after which it went on */
	int64_t handle_error_time;
	const char *handle_error; /* these two are interned, and safe to print */
	const char *provider;
	char user[32];
	GArray *comm_ids;
	struct seen_activity activity;
	uint32_t waits_omitted;
	int32_t comm_size; /* of its largest communicator, where NCCL has told */
	char version[16];
	char init_error[256];

	GHashTable *stalls;   /* the set of struct stall, one for each connection's end */
	GHashTable *contacts; /* struct contact, by the peer's process */
	GHashTable *peers;    /* the set of processes that it has named */
	struct rail_evidence rails;
};

/* The latest that is known of one connection's waiting, or of its failure. */
struct stall {
	struct process *waiter;
	struct process *peer; /* NULL for a listener that nobody is calling */
	int64_t seen;	      /* `wait.age` is as of then */
	uint8_t failed_in;    /* the stage that it failed in, if that was seen */
	bool closed;
	bool kept;     /* by the state file, from before an abort */
	bool promoted; /* it counts as stuck only because it was given up */
	bool moved_on;
	unsigned earlier_waits; /* of the same kind, which ended */
	int64_t longest_earlier;
	struct wait wait; /* last, because there is room only for the paths that it has */
};

/* How one process's probes of one peer have gone. */
struct contact {
	uint64_t peer;
	int64_t last_answer;
	int64_t last_failure;
	uint8_t path_count;
	struct path_note *paths;
};

struct evidence {
	GHashTable *by_id;    /* every process */
	GPtrArray *processes; /* those of the jobs in question */
	GPtrArray *attempts;  /* the same, in an array for each attempt; the latest first */
	unsigned sources;     /* complete ones */
	unsigned state_files;
	unsigned traces;
	unsigned files_missed; /* that may be of a process in question, and could not be read */
	unsigned hosts_asked;
	GPtrArray *answering_hosts; /* their names */
	GHashTable *silent_hosts;   /* why each gave no evidence, by its name; both safe to print */
	GHashTable *rail_errors;    /* once all is gathered, only of `processes` */
	GPtrArray *notes;	    /* sentences for the reader, safe to print */
};

/* Every pointer in a GPtrArray, which may grow meanwhile. */
#define list_for_each(item, array) \
	for (unsigned at_##item = 0; \
	     at_##item < (array)->len && ((item) = (array)->pdata[at_##item], true); at_##item++)

void evidence_init(struct evidence *evidence);
void evidence_release(struct evidence *evidence);

/* The process that speaks at `time`, in the source that is being read. */
struct process *evidence_speaker(struct evidence *evidence, const struct identity *who,
				 const char job_id[JOB_ID_BYTES], int64_t time);

/* These may come out of order: what is older than what is known changes nothing. */
void evidence_add_wait(struct evidence *evidence, struct process *waiter, int64_t time,
		       const struct wait *wait);
/* A wait from before an abort, which stands whatever came after. */
void evidence_keep_wait(struct evidence *evidence, struct process *waiter, int64_t time,
			const struct wait *wait, bool promote);
void evidence_add_event(struct evidence *evidence, struct process *process, int64_t time,
			const struct event *event);
void evidence_add_path(struct evidence *evidence, struct process *process, int64_t time,
		       const struct identity *peer, const struct path_note *path);
void evidence_add_progress(struct process *process, int64_t time, uint64_t conn, uint8_t direction);

void seen_activity_release(struct seen_activity *activity);

/* Lists of sentences, such as `notes`. */
GPtrArray *new_lines(void);
void add_line(GPtrArray *lines, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Whether it still stood at its process's last sign of life. */
bool stall_stands(const struct stall *stall);
bool stall_failed(const struct stall *stall);

/* Failed for a reason of its own, as opposed to being given up by NCCL. */
bool stall_is_broken(const struct stall *stall);
/* NCCL polls a pending request without pause. This one it has left alone almost from the start. */
bool wait_is_forsaken(const struct wait *wait);
bool stall_is_unpolled(const struct stall *stall);
/* NCCL may have good reason not to call accept yet, such as its own connect. */
bool stall_is_unpolled_accept(const struct stall *stall);

/* Whether no usable path to its peer is left. */
bool stall_is_cut_off(const struct stall *stall);
const struct identity *stall_peer(const struct stall *stall);

enum hearing { HEARING_UNKNOWN, HEARING_ANSWERS, HEARING_NOTHING };

/* What `process` last got from probing `peer`. */
enum hearing hearing(const struct process *process, const struct process *peer);

bool process_has_ended(const struct process *process);

/* Now, or up to its end. */
bool process_is_frozen(const struct process *process);

/* A connection on which NCCL gave up pending work, or NULL. */
const struct stall *aborted_in(const struct process *process);

/* For g_ptr_array_sort(): by job, attempt, rank and host. */
int compare_processes(const void *a, const void *b);

static inline const GPtrArray *attempt_of(const struct evidence *evidence,
					  const struct process *process)
{
	return evidence->attempts->pdata[process->attempt];
}

/* For comparison functions. */
static inline int older_first(const struct stall *a, const struct stall *b)
{
	return ORDER(b->wait.age, a->wait.age);
}
