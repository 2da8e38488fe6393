/*
 * What a process has been doing lately, as its state file has it: each communicator's latest
 * collectives, and how the last seconds were spent. `railscope why` compares these between ranks.
 */
#pragma once

#include "events.h"

enum {
	PACE_SECONDS = 16,
	ACTIVITY_RAILS = 128,
	ACTIVITY_COMMS = 128,
	COLLECTIVES_KEPT = 8,
	COMM_NAME_BYTES = 64,
};

/* NCCL numbers each of these by itself, and neither sends nor receives. */
enum { NUMBERED_OPERATIONS = OPERATION_SEND };

/* Seconds that a rail spent delivering, with what it delivered in them. */
struct delivery {
	uint32_t busy_us;
	uint32_t kib;
	uint32_t stripes;
};

struct rail_pace {
	uint32_t rail; /* an index into the file's `rails` */
	/* The percentage of its bytes that went to this NIC, which got the most. */
	uint32_t peer_share;
	char peer_host[HOST_NAME_BYTES];
	char peer_rail[RAIL_NAME_BYTES];
	struct delivery
		earlier; /* an average second of those before, the last hour counting most */
	uint32_t earlier_seconds;
	struct delivery seconds[PACE_SECONDS];
};

/* Of a communicator on the plugin's rails. */
struct comm_pace {
	uint64_t id;
	uint16_t network_ms[PACE_SECONDS]; /* as railscope_comm_network_seconds_total counts it */
	uint16_t active;		   /* a bit for each second in which a message completed */
	uint16_t reserved[3];
};

struct collective {
	uint64_t sequence; /* among its communicator's of the same operation, from 0 */
	uint64_t bytes;
	int64_t age;  /* since it was entered */
	int32_t peer; /* of a send or a receive */
	uint8_t operation;
	uint8_t progress; /* enum progress */
	uint8_t numbered; /* `sequence` holds: it is no send or receive, nor replayed by a graph */
	uint8_t has_returned; /* of a call: NCCL may be connecting, or may never tell of it again */
};

/* One rank of one communicator, as NCCL's profiler interface shows it. */
struct comm_collectives {
	uint64_t id;
	char name[COMM_NAME_BYTES];
	int32_t rank;
	int32_t size; /* 0 before NCCL 2.27 */
	uint8_t follows_kernels;
	uint8_t ended; /* the record then stays as it was at that moment */
	uint8_t latest_count;
	uint8_t reserved[5];

	/* By operation: how many have got this far, and so the next sequence number. */
	uint64_t entered[NUMBERED_OPERATIONS];
	uint64_t started[NUMBERED_OPERATIONS];
	uint64_t finished[NUMBERED_OPERATIONS];

	int64_t stalled;    /* since any part of a collective finished */
	uint64_t inside_ns; /* the time with a collective running */
	uint16_t inside_ms[PACE_SECONDS];
	struct collective latest[COLLECTIVES_KEPT]; /* the oldest unfinished ones and the newest */
};

/* Each series is oldest first, and ends with the whole second before `second`. */
struct state_activity {
	int64_t second;	  /* since the Unix epoch */
	uint32_t seconds; /* how many of the last have been watched from their start */
	uint32_t rail_count;
	uint32_t comm_count;
	uint32_t collectives_count;
	struct rail_pace rails[ACTIVITY_RAILS];
	struct comm_pace comms[ACTIVITY_COMMS];
	struct comm_collectives collectives[ACTIVITY_COMMS];
};
