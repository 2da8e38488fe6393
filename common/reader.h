/*
 * The one reader of state files. Any user may put anything into a state directory, and change it
 * at any time: reading never blocks, follows a link, or maps a file.
 *
 * In a snapshot every text is NUL-terminated, every count and index is in range, and times lie
 * between 0 and 2^62, so that two can be added or subtracted. Text may still hold any other byte,
 * and a word's number may be one that this build does not know.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "nanoseconds.h"
#include "state_file.h"

/* clang-format off */

/* A copy of a file holds no lock, so it reads as `killed` unless its process had exited. */
#define LIVENESSES(X) \
	X(LIVENESS_RUNNING, "running") \
	X(LIVENESS_STOPPED, "stopped") /* alive, but its heartbeat stands still */ \
	X(LIVENESS_EXITED,  "exited") \
	X(LIVENESS_KILLED,  "killed")

#define SKIP_REASONS(X) \
	X(SKIP_NONE,          "none") \
	X(SKIP_NOT_A_FILE,    "not_a_file")    /* a link, FIFO, socket, device or directory */ \
	X(SKIP_UNREADABLE,    "unreadable") \
	X(SKIP_TRUNCATED,     "truncated") \
	X(SKIP_OVERSIZED,     "oversized") \
	X(SKIP_CORRUPT,       "corrupt") \
	X(SKIP_OTHER_VERSION, "other_version") \
	X(SKIP_DUPLICATE,     "duplicate")     /* under another name than its process's */ \
	X(SKIP_CHANGING,      "changing")      /* never still for long enough to be read */ \
	X(SKIP_OVER_LIMIT,    "over_limit")    /* the caller takes no more from its owner */

VOCABULARY(liveness,    LIVENESSES,   LIVENESS_COUNT)
VOCABULARY(skip_reason, SKIP_REASONS, SKIP_REASON_COUNT)

/* clang-format on */

/* The header's counts say how much of each table is filled in. */
struct state_snapshot {
	int64_t read_at;
	uid_t owner;
	size_t bytes; /* that the file takes */
	enum liveness liveness;
	bool in_place;	  /* it is known to be no copy, so a missing lock means that it has ended */
	bool was_stopped; /* up to its end: an exporter saw that, or it woke only to end */
	bool abridged;	  /* some communicators' collectives have been left out */
	/* A provider error that is unused, or was caught being written, has number 0. */
	struct state_header header;
	struct state_rail rails[STATE_RAILS];
	struct state_rail_slot rail_slots[STATE_RAIL_SLOTS];
	/* A named slot that is unused, or was caught being reset, has generation 0. */
	struct state_comm_slot comm_slots[STATE_COMM_SLOTS];
	struct state_survey survey; /* the latest; empty if none has been taken */
	struct state_activity activity;
	struct state_abort abort;
	uint32_t event_count; /* 0 unless asked for; header.event_count tells of lost ones */
	struct state_event events[STATE_EVENTS]; /* the whole ones, oldest first */
	uint32_t nic_note_count;		 /* 0 unless events are asked for */
	struct nic_note nic_notes[NIC_NOTES];
};

struct state_visitor {
	/* The snapshot lasts until this returns. */
	void (*found)(void *context, const char *name, const struct state_snapshot *snapshot);
	void (*skipped)(void *context, const char *name, enum skip_reason reason);
	void *context;
	bool wants_events;
	/* Optional. A file that this refuses is skipped unopened, as over the limit. */
	bool (*admits)(void *context, uid_t owner);
	bool takes_any_name; /* that ends in the suffix, since a copy may have been renamed */
};

/*
 * Visits each entry of the directory `path` whose name ends in STATE_FILE_SUFFIX, in no order.
 * `path` may also name one state file. Returns 0, or the errno of what kept it from reading `path`.
 */
int state_scan(const char *path, const struct state_visitor *visitor);

/* Reads one that is open, whatever its name. */
enum skip_reason state_read_file(int fd, bool wants_events, struct state_snapshot *snapshot);

/* RAILSCOPE_STATE_DIR as the plugin reads it, or its default; NULL if it is `off`. */
const char *state_dir_from_environment(void);
#define STATE_DIR_HELP "where the state files are\n($RAILSCOPE_STATE_DIR, or " STATE_DIR_DEFAULT ")"

/* Now, on the clock of state files. */
int64_t state_now(void);

/* Large, but only the pages that are filled are ever touched. The caller frees it. */
struct state_snapshot *snapshot_new(void);

static inline bool liveness_has_ended(enum liveness liveness)
{
	return liveness == LIVENESS_EXITED || liveness == LIVENESS_KILLED;
}
