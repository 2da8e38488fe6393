/*
 * What rank 0's coordinator and the nodes say to each other. A node opens with its profile, and
 * then answers each order with one reply. Rank 0 runs a node too. Change CHECK_PROTOCOL with any
 * layout here; nodes with different releases of the plugin must otherwise be able to talk.
 */
#pragma once

#include <string.h>

#include "common/text.h"
#include "events.h"
#include "nccl_abi.h"
#include "nic_counters.h"

#define CHECK_PROTOCOL "check 2"

enum { NODE_RAILS_MAX = 64, NODE_STANDBYS_MAX = 128, NEIGHBOURS_MAX = 32, ERROR_BYTES = 256 };
/* Probed at once. Both directions of all targets must fit among the waits of a state file. */
enum { BATCH_DEVICES_MAX = 8, TARGETS_MAX = NEIGHBOURS_MAX };
enum { ADDRESS_TEXT_BYTES = 52, REASON_BYTES = 64 };
enum { MEASURE_BYTES_LEAST = 64 << 10, MEASURE_BYTES_MOST = 1 << 20 };

enum attachment { ATTACHED_NOWHERE, ATTACHED_BY_BUS, ATTACHED_BY_USB, ATTACHED_AS_BRIDGE };

struct rail_profile {
	char name[RAIL_NAME_BYTES];
	char address[ADDRESS_TEXT_BYTES]; /* of its IP interface; empty if it has none */
	char subnet[ADDRESS_TEXT_BYTES];  /* as in 10.1.0.0/16 */
	uint32_t device;
	uint32_t link_mbps;
	uint32_t mtu;	    /* 0 if unknown */
	uint8_t attachment; /* enum attachment */
	uint8_t link_is_down;
	uint8_t reserved[2];
};

/* Another device's rail, or a slow interface that is no device's own. */
struct standby_profile {
	char name[RAIL_NAME_BYTES];
	uint32_t device; /* that may borrow it */
};

enum gpu_access {
	GPU_ACCESS_NONE,     /* there is no GPU, or the provider has no RDMA */
	GPU_ACCESS_UNKNOWN,  /* there is a driver, and CUDA cannot be asked */
	GPU_ACCESS_INDIRECT, /* NCCL would copy through host memory */
	GPU_ACCESS_DIRECT,
};

struct profile {
	char error[ERROR_BYTES]; /* why the plugin did not start; empty if it did */
	char version[16];
	char provider[32];
	char gpu_obstacle[128]; /* with GPU_ACCESS_UNKNOWN */
	uint32_t libfabric_version;
	uint32_t rail_count;
	uint32_t standby_count;
	uint8_t rails_are_named;
	uint8_t gpu_access; /* enum gpu_access */
	uint8_t reserved[2];
	uint64_t process;
	struct rail_profile rails[NODE_RAILS_MAX];
	struct standby_profile standbys[NODE_STANDBYS_MAX];
};

enum order_kind {
	ORDER_LISTEN,	/* close everything, and listen on each of `devices` */
	ORDER_PROBE,	/* connect to each target, and tell how the paths fare */
	ORDER_ISOLATE,	/* start the plugin again, with rail i alone as device i */
	ORDER_MEASURE,	/* send to the target if there is one, and receive if listening */
	ORDER_TRY_GPUS, /* move data through GPU memory by each of `rails`, once isolated */
	ORDER_CONCLUDE, /* send a record for each rail */
	ORDER_EXIT,	/* with `outcome`; no reply */
};

struct target {
	uint64_t process;
	int32_t device; /* from which to connect */
	uint32_t reserved;
	char handle[NCCL_HANDLE_BYTES];
};

/* How a rank ends. */
struct outcome {
	int32_t status;
	char reason[REASON_BYTES]; /* to print, if it is not empty */
};

struct order {
	uint32_t kind;
	uint32_t send_bytes; /* the size of the messages of a measurement */
	uint32_t receive_bytes;
	uint32_t device_count;
	int32_t devices[BATCH_DEVICES_MAX];
	struct outcome outcome;
	uint32_t target_count;
	uint64_t rails; /* a bit for each */
	int64_t time;
	struct target targets[TARGETS_MAX];
};

/* The best that a local rail or standby can do toward one target. */
struct path_report {
	uint8_t target;
	uint8_t result; /* enum probe_result */
	uint8_t role;	/* enum rail_role */
	uint8_t in_use;
	uint32_t rtt_ns; /* 0 if unknown */
	char rail[RAIL_NAME_BYTES];
	char peer_rail[RAIL_NAME_BYTES];
};

/* clang-format off */
#define GPU_RESULTS(X) \
	X(GPU_UNTRIED,   "untried") \
	X(GPU_PASSED,    "ok") \
	X(GPU_NO_MEMORY, "no_memory")  /* CUDA gave none to try it with */ \
	X(GPU_REFUSED,   "refused")    /* the NIC did not register it */ \
	X(GPU_STALLED,   "stalled")    /* a transfer failed, or did not end */ \
	X(GPU_CORRUPTED, "corrupted")  /* it ended well, with other bytes */

VOCABULARY(gpu_result, GPU_RESULTS, GPU_RESULT_COUNT)
/* clang-format on */

struct gpu_trial {
	uint8_t result; /* enum gpu_result */
	uint8_t gpu;	/* CUDA's number */
	/* It shares no PCI switch with its device, so NCCL may not use GPUDirect. */
	uint8_t gpu_is_far;
};

/* Each rail and standby is tried with the GPU that is nearest to its device. */
struct gpu_trials {
	struct gpu_trial rails[NODE_RAILS_MAX];
	struct gpu_trial standbys[NODE_STANDBYS_MAX];
};

/* What a node knows of one of its rails when the check is over. */
struct rail_record {
	uint8_t link_is_down;
	uint8_t reserved[7];
	struct nic_change change; /* since the check began */
};

struct reply {
	char error[ERROR_BYTES];
	uint64_t received_bytes_per_second;
	uint32_t path_count;
	uint32_t reserved;
	union { /* only the one that the order asks for is sent */
		char handles[BATCH_DEVICES_MAX][NCCL_HANDLE_BYTES];
		struct path_report paths[TARGETS_MAX * DEVICE_RAILS_MAX];
		struct gpu_trials gpu_trials;
		struct rail_record records[NODE_RAILS_MAX];
	};
};

#define REPLY_BYTES_WITH(field) (offsetof(struct reply, field) + sizeof(((struct reply *)0)->field))

static inline size_t reply_bytes(enum order_kind kind)
{
	switch (kind) {
	case ORDER_LISTEN:
		return REPLY_BYTES_WITH(handles);
	case ORDER_PROBE:
		return REPLY_BYTES_WITH(paths);
	case ORDER_TRY_GPUS:
		return REPLY_BYTES_WITH(gpu_trials);
	case ORDER_CONCLUDE:
		return REPLY_BYTES_WITH(records);
	default:
		return offsetof(struct reply, paths);
	}
}

/* The index of the rail with that name, or -1. */
static inline int rail_named(const struct profile *profile, const char *name)
{
	for (unsigned rail = 0; rail < profile->rail_count; rail++)
		if (!strncmp(profile->rails[rail].name, name, RAIL_NAME_BYTES))
			return (int)rail;
	return -1;
}

static inline unsigned device_count(const struct profile *profile)
{
	uint32_t last = 0;

	for (unsigned rail = 0; rail < profile->rail_count; rail++)
		if (profile->rails[rail].device > last)
			last = profile->rails[rail].device;
	return last < NODE_RAILS_MAX ? last + 1 : NODE_RAILS_MAX;
}

/* The name that RAILSCOPE_RAILS takes for a rail's label: lo for lo#1. */
static inline struct text rail_setting_name(const char *label)
{
	return text_safe(label, strcspn(label, "#"));
}
