/*
 * The file in which a process publishes itself: STATE_DIR/<process, as 16 hex digits>.state.
 *
 * The writer maps it; readers use pread, so that a file cut short cannot fault them. It appears
 * under its name complete and at full size, but takes room only for what is used. While the process
 * lives it holds an open-file- description write lock on the whole file, and it never removes the
 * file. Numbers are little-endian, times are nanoseconds, and points in time are on CLOCK_REALTIME.
 *
 * Readers also take the files of version 1, which release 0.2.0 writes. A new field that takes
 * reserved bytes reads as zero in older files; any other change needs a new version.
 */
#pragma once

#include <fcntl.h>
#include <inttypes.h>

#include "activity.h"
#include "events.h"
#include "metrics.h"
#include "nic_counters.h"

#define STATE_DIR_DEFAULT      "/dev/shm/railscope"
#define STATE_FILE_SUFFIX      ".state"
#define STATE_FILE_NAME_FORMAT "%016" PRIx64 STATE_FILE_SUFFIX
#define STATE_MAGIC	       UINT64_C(0x4554415453534c52) /* "RLSSTATE" */

enum {
	STATE_VERSION = 2,
	STATE_HEARTBEAT_MS = 250, /* between surveys */
	STATE_PULSE_MS = 20,
	STATE_SLOT_ALIGNMENT = 64, /* a cache line, because each slot has its own writer */

	STATE_RAILS = 128,
	STATE_RAIL_SLOTS = 1024,
	STATE_NAMED_COMMS = 64, /* the slots after these make up the overflow bucket */
	STATE_COMM_SLOTS = 256,
	STATE_WAITS = 128,
	STATE_PATHS = 512,
	STATE_EVENTS = 1024,
	STATE_PROVIDER_ERRORS = 8,
};

/*
 * One kind of error on one rail, with its latest text. These are not in the ring of events, where
 * the failed probes that follow an error would push it out. An entry is whole when its two numbers
 * are equal, and unused while they are 0.
 */
struct state_provider_error {
	uint64_t number; /* of its latest report, counted through the process from 1 */
	int64_t first_time;
	int64_t last_time;
	struct provider_report report;
	uint64_t number_again;
};

/* Eight missed surveys: a loaded machine delays one or two. */
#define STATE_STOPPED_AFTER_NS (INT64_C(8) * STATE_HEARTBEAT_MS * NS_PER_MS)

struct state_header {
	uint64_t magic;
	uint32_t version;
	uint32_t file_bytes;

	struct identity self;
	char job_id[JOB_ID_BYTES];
	char user[32];
	char plugin_version[16];
	char provider[32];	    /* empty until an init has succeeded */
	uint32_t libfabric_version; /* major << 16 | minor */
	uint32_t abi_version;	    /* of the table that NCCL chose */
	int64_t started;

	/*
	 * Advances while the process has a communicator: every STATE_PULSE_MS or sooner, and in
	 * version 1 every STATE_HEARTBEAT_MS. If it stands still then, and the lock is held, the
	 * process is stopped.
	 */
	int64_t heartbeat;
	int64_t exited; /* set by exit(); a file with neither this nor a lock tells of a kill */
	uint32_t live_comms;

	/* How much of each table has ever been used. An entry is complete before it is counted. */
	uint32_t rail_count;
	uint32_t rail_slot_count;
	uint32_t comm_slot_count;

	uint64_t event_count;  /* event n, counted from 1, is at (n - 1) % STATE_EVENTS */
	uint64_t survey_count; /* the latest survey is at survey_count % 2 */

	uint64_t init_failures[WORDS_MAX]; /* by enum init_failure */
	char init_error[256];		   /* the last failure's message */

	/* From version 2. When it is full, the entry that was reported longest ago makes room. */
	struct state_provider_error provider_errors[STATE_PROVIDER_ERRORS];
	uint64_t device, inode; /* of the file, which tell it from a copy */
	int64_t stuck_after;
	uint32_t profiled_comms;
	int32_t exit_status; /* what exit() was given, plus 1 */
	int64_t handle_error_time;
	int64_t frozen_at, thawed_at; /* the latest standstill of the heartbeat that has ended */
	char handle_error[200];	      /* why connect last refused a handle */
};

static inline bool state_has_comms(const struct state_header *header)
{
	return header->live_comms || header->profiled_comms;
}

/* No two entries have the same device and name. */
struct state_rail {
	char name[RAIL_NAME_BYTES];
	uint16_t device; /* NCCL's index */
	uint8_t role;	 /* enum rail_role */
	uint8_t reserved;
	uint32_t speed_mbps;
};

/*
 * One worker's counters on one rail; a rail's totals are the sums over its slots. A slot
 * stays with its rail for good, and its next user counts on from where the last one stopped.
 */
struct state_rail_slot {
	uint32_t rail; /* an index into `rails` */
	uint8_t in_use;
	uint8_t condition;  /* enum rail_condition */
	uint8_t protection; /* enum protection: the device's, as this worker finds it */
	uint8_t reserved;
	struct rail_counters counters;
} __attribute__((aligned(STATE_SLOT_ALIGNMENT)));

/*
 * Slots with the same id add up: a process may hold several ranks of one communicator, and before
 * ABI v11 every id is 0. Overflow slots are never reset, and their ids mean nothing. A named slot
 * that has ended may be reset for another id; `generation` is odd meanwhile, and 0 before any use.
 */
struct state_comm_slot {
	uint64_t generation;
	uint64_t id;
	int64_t ended; /* 0 while in use */
	/* These three come from NCCL's profiler hook, where that is ours. */
	char name[COMM_NAME_BYTES];
	int32_t rank; /* RANK_UNKNOWN without it */
	int32_t size;
	struct comm_counters counters;
} __attribute__((aligned(STATE_SLOT_ALIGNMENT)));

/* A path that is up, degraded or down, toward a peer with connections. */
struct state_path {
	uint64_t comm;
	struct identity peer;
	struct path_note note;
	uint32_t rail; /* an index into `rails` */
	uint32_t reserved;
	int64_t age; /* in this state */
	int64_t rtt;
	uint64_t rate; /* bytes a second; 0 until measured */
};

/*
 * Taken at each heartbeat. The writer fills the survey that is not the latest and then counts it,
 * so one is whole even after SIGKILL; a copy is good if survey_count held still while it was read.
 * Full tables keep the oldest waits and the unhealthy paths. Neither is sorted.
 */
struct state_survey {
	int64_t time;
	uint32_t wait_count;
	uint32_t path_count;
	uint32_t stuck_connections; /* all of them, listed or not */
	uint32_t waits_omitted;
	uint32_t paths_omitted;
	uint32_t reserved;
	struct wait waits[STATE_WAITS]; /* older than a second, or stuck */
	struct state_path paths[STATE_PATHS];
};

/*
 * The waits of the last survey before one of them was ended by an abort, a close or a failure.
 * All that the process does after that would hide who it had been waiting for.
 */
struct state_abort {
	int64_t time; /* of that survey; 0 if there is none */
	uint32_t wait_count;
	uint8_t given_up; /* by this process or its peer, and not for a death or a deadline */
	uint8_t resumed;  /* the process has moved messages again since */
	uint8_t reserved[2];
	struct wait waits[STATE_WAITS];
};

/*
 * An entry of the ring of recent events is whole when both numbers are the one that its place
 * calls for. Probes that merely confirm a healthy path are left out.
 */
struct state_event {
	uint64_t number;
	int64_t time;
	struct event event;
	uint64_t number_again;
};

struct state_file {
	struct state_header header;
	struct state_rail rails[STATE_RAILS];
	struct state_rail_slot rail_slots[STATE_RAIL_SLOTS];
	struct state_comm_slot comm_slots[STATE_COMM_SLOTS];
	struct state_survey surveys[2];
	struct state_event events[STATE_EVENTS];

	/* From version 2. */
	struct state_abort abort;
	struct state_activity activities[2]; /* each goes with the survey of the same index */
	struct nic_note nic_notes[NIC_NOTES];
};

_Static_assert((int)ACTIVITY_RAILS == STATE_RAILS, "each rail has a pace");

_Static_assert(
	sizeof(struct state_header) == 6256 && offsetof(struct state_file, abort) == 1401024,
	"the layout has changed: raise STATE_VERSION, and keep common/reader.c reading the former");

enum state_lock { STATE_LOCK_FREE, STATE_LOCK_HELD, STATE_LOCK_UNKNOWN };

static inline enum state_lock state_file_lock(int fd)
{
	/* Asking about a read lock ignores the read locks that any other reader could take. */
	struct flock lock = {.l_type = F_RDLCK, .l_whence = SEEK_SET};

	if (fcntl(fd, F_OFD_GETLK, &lock))
		return STATE_LOCK_UNKNOWN;
	return lock.l_type == F_UNLCK ? STATE_LOCK_FREE : STATE_LOCK_HELD;
}
