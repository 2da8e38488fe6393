/* The waits that count as stuck. Each is a lead, which judge.h follows one step. */
#pragma once

#include "tools/why/evidence.h"
#include "tools/why/index.h"

/* clang-format off */

/* Where one process is to blame in several ways, the first of them here is reported. */
#define CAUSES(X) \
	X(CAUSE_NONE,                  "none") \
	X(CAUSE_STOPPED,               "stopped") \
	X(CAUSE_GONE,                  "gone") \
	X(CAUSE_VERSION_MISMATCH,      "version_mismatch") \
	X(CAUSE_LINK_LAYER_MISMATCH,   "link_layer_mismatch") \
	X(CAUSE_PARTITION_MISMATCH,    "partition_mismatch") \
	X(CAUSE_GID_FAMILY_MISMATCH,   "gid_family_mismatch") \
	X(CAUSE_ROCE_VERSION_MISMATCH, "roce_version_mismatch") \
	X(CAUSE_IP_FAMILY_MISMATCH,    "ip_family_mismatch") \
	X(CAUSE_PROVIDER_MISMATCH,     "provider_mismatch") \
	X(CAUSE_MTU_BLACK_HOLE,        "mtu_black_hole") \
	X(CAUSE_WRONG_INTERFACE,       "wrong_interface") \
	X(CAUSE_WRONG_SERVICE,         "wrong_service") \
	X(CAUSE_DATA_STALLED,          "data_stalled") \
	X(CAUSE_UNREACHABLE,           "unreachable") \
	X(CAUSE_SILENT,                "silent") \
	X(CAUSE_BAD_HANDLE,            "bad_handle") \
	X(CAUSE_COLLECTIVE_OPERATION,  "operation_mismatch") \
	X(CAUSE_COLLECTIVE_SIZE,       "count_mismatch") \
	X(CAUSE_NOT_STARTED,           "not_started") \
	X(CAUSE_NOT_ENTERED,           "not_entered") \
	X(CAUSE_SIZE_MISMATCH,         "size_mismatch") \
	X(CAUSE_RESOURCES,             "out_of_resources") \
	X(CAUSE_CLOSED,                "closed") \
	X(CAUSE_NOT_POLLING,           "not_polling") \
	X(CAUSE_NOT_ACCEPTING,         "not_accepting") \
	X(CAUSE_NOT_CONNECTING,        "not_connecting") \
	X(CAUSE_NOT_RECEIVING,         "not_receiving") \
	X(CAUSE_NOT_SENDING,           "not_sending") \
	X(CAUSE_DEADLOCK,              "deadlock") \
	X(CAUSE_UNFINISHED,            "unfinished") \
	X(CAUSE_UNKNOWN,               "unknown")

#define CONFIDENCES(X) \
	X(CONFIDENCE_HIGH,   "high") \
	X(CONFIDENCE_MEDIUM, "medium") /* one step is inferred */ \
	X(CONFIDENCE_LOW,    "low")    /* the evidence is not enough */

VOCABULARY(cause,      CAUSES,      CAUSE_COUNT)
VOCABULARY(confidence, CONFIDENCES, CONFIDENCE_COUNT)

/* clang-format on */

struct lead {
	struct stall *stall;
	struct process *target; /* the peer, the waiter itself, a guess, or NULL */
	bool guessed;
	enum cause cause; /* none, if the target is stuck in turn */
	enum confidence confidence;
	bool explained; /* by a finding */
};

struct leads {
	const struct evidence *evidence;
	GPtrArray *all;
	GHashTable *by_waiter; /* an index, the oldest first */
	GPtrArray *slow;       /* stalls that passed the threshold, but end or have ended */
	GPtrArray *young;      /* stalls that have not passed it */
};

void leads_find(struct leads *leads, const struct evidence *evidence);
void leads_release(struct leads *leads);

/* Whether it has a lead, other than an accept that NCCL has yet to call. */
bool is_stuck(const struct leads *leads, const struct process *process);

static inline bool cause_lies_between(enum cause cause)
{
	return cause >= CAUSE_VERSION_MISMATCH && cause <= CAUSE_UNREACHABLE;
}

static inline bool cause_is_idleness(enum cause cause)
{
	return cause >= CAUSE_NOT_ACCEPTING && cause <= CAUSE_NOT_SENDING;
}
