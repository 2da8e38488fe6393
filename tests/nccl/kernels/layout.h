/*
 * What NCCL's host code and its kernels share, as far as every known release lays it out alike.
 * release.h has the rest. A pointer in these may be a device address, which needs gpu_reach().
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { FIFO_STEPS = 8, CHANNELS_MAX = 64, TREE_CHILDREN_MAX = 3 };

enum protocol { PROTOCOL_LL, PROTOCOL_LL128, PROTOCOL_SIMPLE, PROTOCOL_COUNT };
enum algorithm { ALGORITHM_TREE, ALGORITHM_RING, ALGORITHMS_PLAYED };
enum direction { SEND, RECEIVE, DIRECTION_COUNT };
enum purpose { FOR_COLLECTIVES, FOR_TRANSFERS, PURPOSE_COUNT };

enum { SLOT_HAS_OFFSET = 1, SLOT_EMPTY = -1 };

/* What a kernel and NCCL's progress thread tell each other about one step. */
struct slot {
	int mode;
	_Atomic int offset;   /* in a buffer that connections share */
	_Atomic int64_t size; /* the progress thread empties it when the request has completed */
	void *unused;
};

/* One direction of a connection: a FIFO between a kernel and the progress thread. */
struct fifo {
	char *buffers[PROTOCOL_COUNT];
	void *memory_handles[PROTOCOL_COUNT];
	_Atomic uint64_t *tail; /* steps produced */
	_Atomic uint64_t *head; /* steps consumed */
	int flags;
	int shared;
	int step_bytes;
	void *peer_to_peer[2];
	struct slot *slots;
	uint64_t step; /* where the last kernel stopped */
	uint64_t unused[5];
};

struct gpu_peer {
	struct fifo fifos[DIRECTION_COUNT][PURPOSE_COUNT];
};

/* Ranks, or -1 where there is none. */
struct tree {
	int depth;
	int parent;
	int children[TREE_CHILDREN_MAX];
};

/* The start of a channel. */
struct gpu_channel {
	struct gpu_peer **peers; /* by rank */
	int previous_rank;
	int next_rank;
};

enum { WORK_MARKS = 64, COLLECTIVE_PROFILED = 1 << 7 };

/* A channel counts its work items from 1, and the progress thread watches for each number here. */
struct work_marks {
	struct {
		_Atomic uint64_t number;
		uint64_t time;
	} marks[WORK_MARKS];
};

struct gpu_comm {
	int rank;
	int size;
	int node;
	int node_count;
	int buffer_bytes[PROTOCOL_COUNT];
	int transfer_step_bytes;
	_Atomic uint32_t *work_consumed; /* by channel; only where the release says so */
	void *unused;
	_Atomic uint32_t *aborted;
	char *channels;
	void *local_ranks; /* these only where the release says that it is profiled */
	struct work_marks *
		work_marks[2]; /* by channel: of the items that have started, and that have ended */
};

enum work_type { WORK_TRANSFERS, WORK_COLLECTIVE };
enum work_storage { WORK_IN_ARGUMENTS, WORK_IN_QUEUE };

/* Work items of one function, for one channel. */
struct batch {
	uint32_t next : 14;	   /* how many batches further on; 0 after the last */
	uint32_t next_extends : 1; /* the next one's items run together with these */
	uint32_t work_type : 2;
	uint32_t function : 15;
	uint32_t work_offset;
	uint64_t items; /* a bit for each of the 64 items from that offset on */
};

struct kernel_arguments {
	struct gpu_comm *comm;
	uint64_t channels; /* a bit for each that has work */
	uint8_t work_storage;
	uint32_t queue_mask;
	char *queue;
	struct batch batches[]; /* begins with the first of each such channel, in order */
};

/* A send and a receive, by direction. Each is cut into parts, which take a channel each. */
struct transfer_work {
	char *address[DIRECTION_COUNT];
	size_t bytes[DIRECTION_COUNT];
	int peer[DIRECTION_COUNT];
	uint8_t channel_count;
	uint8_t first_channel;
	uint8_t parts[DIRECTION_COUNT];
	uint8_t chunk_code[DIRECTION_COUNT]; /* bytes, in floating point */
	uint8_t uses_ll : 2;		     /* a bit for each direction */
	uint8_t registered : 2;
	uint8_t registered_on_host : 2;
	uint8_t profiled : 1;
};

/* The start of a collective's work item. */
struct collective_work {
	uint8_t first_channel;
	uint8_t last_channel;
	uint8_t warps;
	uint8_t flags;
};

struct collective_buffers {
	uint32_t *output;
	const uint32_t *input;
};

/* How much of a collective the first channel takes, each of those in between, and the last. */
struct collective_shares {
	size_t first_count;
	size_t middle_count;
	size_t last_count;
	uint64_t first_chunk_grains : 21;
	uint64_t middle_chunk_grains : 21;
	uint64_t last_chunk_grains : 21;
};

/* Room for an item of either type, in any release. */
union work {
	struct transfer_work transfer;
	struct collective_work collective;
	char bytes[128];
};
