/*
 * What one look at a state directory shows. The metrics, the status page
 * and `top` all draw on it.
 */
#pragma once

#include "common/process.h"

#define GRACE_PERIOD_DEFAULT (300 * NS_PER_S)

/*
 * How many of one user's files are opened, and what they may add to a model: once for live
 * processes, and again for ended ones. One user can therefore neither crowd out another nor make a
 * scrape arbitrarily large.
 */
enum { USER_FILES_MAX = 1024, USER_PROCESSES_MAX = 128, USER_RAILS_AND_COMMS_MAX = 4096 };

/* An ended process whose grace period is over. */
struct expired {
	uint64_t process;
	int64_t ended;
	uid_t owner;
	size_t bytes; /* that its file takes */
	char job_id[JOB_ID_BYTES];
};

struct model {
	const char *state_dir;
	int64_t time;
	int error; /* the errno of a directory that exists and cannot be read, or 0 */
	uint64_t skipped[SKIP_REASON_COUNT];
	size_t process_count;
	size_t expired_count;
	struct process *processes; /* in order of id */
	struct expired *expired;   /* likewise */
};

/* Replaces `model`, which starts out zeroed, with a new look. Keeps it if memory runs out. */
bool model_refresh(struct model *model, const char *state_dir, int64_t grace);
/* Drops the processes of other jobs. */
void model_keep_job(struct model *model, const char *job_id);
void model_release(struct model *model);
