/*
 * One process as operators see it: its slots added up by rail and by communicator, and its worst
 * waits and paths first. All of its text is valid UTF-8 with no control characters.
 */
#pragma once

#include <glib.h>

#include "common/rail_health.h"
#include "common/text.h"

enum { PROCESS_WAITS_MAX = 16 };

/* Bytes a second, between two readings. */
struct throughput {
	bool known;
	double sent;
	double received;
	/* The reading that the next figures will start from. */
	int64_t since;
	uint64_t sent_by_then;
	uint64_t received_by_then;
};

struct rail_view {
	struct state_rail rail;
	uint8_t condition;
	uint8_t protection; /* its device's */
	bool leads_device;  /* it is the first of its device's own rails */
	bool failed;	    /* the fault is at this end, as far as this process can tell */
	struct rail_counters counters;
	struct throughput throughput;
	/* The NIC that has got most of its bytes; empty if none has. */
	char peer_host[HOST_NAME_BYTES];
	char peer_rail[RAIL_NAME_BYTES];
};

struct comm_view {
	char label[24]; /* the id as NCCL logs it, or "overflow" */
	char name[sizeof(((struct state_comm_slot *)0)->name)];
	int32_t rank;
	int32_t size;
	bool ended;
	struct comm_counters counters;
	struct throughput throughput;

	bool on_rails; /* or else only the profiler knows of it */
	bool profiled;
	uint64_t collectives_reached;
	uint64_t collectives_finished;
	uint64_t inside_ns;
	struct collective latest; /* the one that it waits in, or else the newest; with its wait */
	bool has_latest;
	bool stuck; /* in that one */
};

struct process {
	struct state_header header;
	enum liveness liveness;
	int64_t ended;	    /* 0 while it lives */
	bool ended_waiting; /* it had waits, or failures, when it ended */
	uint64_t registered_bytes;
	uint32_t stuck_connections;
	uint32_t paths_omitted;

	GArray *comm_ids;
	size_t rail_count;
	size_t comm_count;
	size_t wait_count;
	size_t path_count;
	struct rail_view *rails;
	struct comm_view *comms;
	struct wait *waits; /* stuck ones, oldest first */
	/*
	 * The worst for each peer and rail, the worst of all first. `rail`
	 * indexes `rails` above.
	 */
	struct state_path *paths;
};

/*
 * Communicators that ended more than `grace` ago are left out. An ended process has no waits and no
 * paths, and its gauges read 0. Returns false, with nothing to release, if memory runs out.
 */
bool process_build(struct process *process, const struct state_snapshot *snapshot, int64_t grace);
/* Measures throughput since an earlier view, and keeps counters from falling below it. */
void process_follow(struct process *process, const struct process *earlier);
void process_release(struct process *process);

/* Whether it is stuck in a connection or a collective. */
bool process_waits(const struct process *process);

static inline uint64_t link_bytes_per_second(const struct state_rail *rail)
{
	return rail->speed_mbps * UINT64_C(125000);
}

static inline bool is_standby(const struct rail_view *view)
{
	return view->rail.role == ROLE_STANDBY;
}

/* For qsort, of identities. */
int by_host_and_rank(const void *a, const void *b);

/* "node7/rank3", "node7/pid4242" where ranks are not known, or "unknown". */
struct text peer_label(const struct identity *peer);
