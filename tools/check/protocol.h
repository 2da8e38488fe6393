/*
 * What rank 0's coordinator and the nodes say to each other. A node opens with its profile, and
 * then answers each order with one reply. Rank 0 runs a node too. Change CHECK_PROTOCOL with any
 * layout here; nodes with different releases of the plugin must otherwise be able to talk.
 */
#pragma once

#include "events.h"
#include "nccl_abi.h"

#define CHECK_PROTOCOL "check 1"

enum { NODE_RAILS_MAX = 64, NEIGHBOURS_MAX = 32, ERROR_BYTES = 256 };
enum { MEASURE_BYTES_LEAST = 64 << 10, MEASURE_BYTES_MOST = 1 << 20 };

struct rail_profile {
	char name[RAIL_NAME_BYTES];
	uint32_t device;
	uint32_t link_mbps;
	uint32_t mtu; /* 0 if unknown */
	uint8_t is_bridge;
	uint8_t link_is_down;
	uint8_t reserved[2];
};

struct profile {
	char error[ERROR_BYTES]; /* why the plugin did not start; empty if it did */
	char version[16];
	char provider[32];
	uint32_t libfabric_version;
	uint32_t rail_count;
	uint64_t process;
	struct rail_profile rails[NODE_RAILS_MAX];
};

enum order_kind {
	ORDER_LISTEN,  /* close everything, and listen on `device` */
	ORDER_PROBE,   /* connect `device` to each target, and tell how its paths fare */
	ORDER_ISOLATE, /* start the plugin again, with rail i alone as device i */
	ORDER_MEASURE, /* send from `device` to the target if there is one, and receive if listening
			*/
	ORDER_EXIT,    /* with `status`; no reply */
};

enum { NO_DEVICE = -1 };

struct target {
	uint64_t process;
	char handle[NCCL_HANDLE_BYTES];
};

struct order {
	uint32_t kind;
	int32_t device;
	uint32_t status;
	uint32_t send_bytes; /* the size of the messages of a measurement */
	uint32_t receive_bytes;
	uint32_t target_count;
	int64_t time;
	struct target targets[NEIGHBOURS_MAX];
};

/* The best that a local rail can do toward one target. */
struct path_report {
	uint8_t target;
	uint8_t result; /* enum probe_result */
	uint8_t reserved[2];
	uint32_t rtt_ns; /* 0 if unknown */
	char rail[RAIL_NAME_BYTES];
	char peer_rail[RAIL_NAME_BYTES];
};

struct reply {
	char error[ERROR_BYTES];
	char handle[NCCL_HANDLE_BYTES];
	uint64_t received_bytes_per_second;
	uint32_t path_count;
	uint32_t reserved;
	struct path_report paths[NEIGHBOURS_MAX * DEVICE_RAILS_MAX]; /* sent only after a probe */
};

static inline size_t reply_bytes(enum order_kind kind)
{
	return kind == ORDER_PROBE ? sizeof(struct reply) : offsetof(struct reply, paths);
}
