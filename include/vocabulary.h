/*
 * The words that logs, traces, metrics and state files share, one list each.
 * Their numbers are stored in state files and traces: append, never reorder.
 */
#pragma once

/* clang-format off */

/* `none` is only ever the stage that a new connection comes from. */
#define STAGES(X) \
	X(STAGE_NONE,              "none") \
	X(STAGE_CREATE,            "create") \
	X(STAGE_PROBE,             "probe") \
	X(STAGE_SEND_CONN,         "send_conn") \
	X(STAGE_CONN_REQ_PENDING,  "conn_req_pending") \
	X(STAGE_CONN_RESP_PENDING, "conn_resp_pending") \
	X(STAGE_LISTENING,         "listening") \
	X(STAGE_RECV_CONN,         "recv_conn") \
	X(STAGE_SEND_RESP,         "send_resp") \
	X(STAGE_RESP_PENDING,      "resp_pending") \
	X(STAGE_CONNECTED,         "connected") \
	X(STAGE_CLOSING,           "closing") \
	X(STAGE_CLOSED,            "closed") \
	X(STAGE_FAILED,            "failed")

/* The end that calls connect sends; listeners and what they accept receive. */
#define DIRECTIONS(X) \
	X(DIRECTION_SEND, "send") \
	X(DIRECTION_RECV, "recv")

/*
 * `none` means that no attempt has ended yet. It is never an attempt's result. Each mismatch but
 * that of versions shows in the peer's address, with nothing sent.
 */
#define PROBE_RESULTS(X) \
	X(PROBE_NONE,                  "none") \
	X(PROBE_OK,                    "ok") \
	X(PROBE_TIMEOUT,               "timeout") \
	X(PROBE_UNREACHABLE,           "unreachable") \
	X(PROBE_WRONG_SERVICE,         "wrong_service") \
	X(PROBE_WRONG_INTERFACE,       "wrong_interface") \
	X(PROBE_VERSION_MISMATCH,      "version_mismatch") \
	X(PROBE_SIZE_LIMITED,          "size_limited") \
	X(PROBE_LINK_LAYER_MISMATCH,   "link_layer_mismatch") \
	X(PROBE_PARTITION_MISMATCH,    "partition_mismatch") \
	X(PROBE_GID_FAMILY_MISMATCH,   "gid_family_mismatch") \
	X(PROBE_ROCE_VERSION_MISMATCH, "roce_version_mismatch") \
	X(PROBE_IP_FAMILY_MISMATCH,    "ip_family_mismatch") \
	X(PROBE_PROVIDER_MISMATCH,     "provider_mismatch")

/*
 * An `unused` path is a candidate that pairing has not picked. A `degraded` one carries traffic,
 * but slowly or through the wrong interface. A `down` one should carry traffic and cannot.
 */
#define PATH_STATES(X) \
	X(PATH_UNUSED,   "unused") \
	X(PATH_UP,       "up") \
	X(PATH_DEGRADED, "degraded") \
	X(PATH_DOWN,     "down")

/* A standby carries data only toward a peer that the device's own rails do not serve. */
#define RAIL_ROLES(X) \
	X(ROLE_OWN,     "own") \
	X(ROLE_STANDBY, "standby")

/* What this host knows of its own end of a rail. Files of 0.2.0 say `none`. */
#define RAIL_CONDITIONS(X) \
	X(CONDITION_NONE,             "none") \
	X(CONDITION_READY,            "ready") \
	X(CONDITION_LINK_DOWN,        "link_down")        /* or the NIC is absent */ \
	X(CONDITION_CANNOT_OPEN,      "cannot_open") \
	X(CONDITION_NO_MEMORY_ACCESS, "no_memory_access") /* a standby, to some of the job's buffers */

/*
 * Of a device, from better to worse. It is `unprotected` if the death of one NIC here would cut it
 * off from a peer, and `borrowing` if its own NICs are the ones that fail, so that standbys carry
 * its data. Files of 0.2.0 say `none`, and so does a device with no connections.
 */
#define PROTECTIONS(X) \
	X(PROTECTION_NONE,        "none") \
	X(PROTECTION_PROTECTED,   "protected") \
	X(PROTECTION_UNPROTECTED, "unprotected") \
	X(PROTECTION_BORROWING,   "borrowing")

#define WAIT_REASONS(X) \
	X(WAIT_NONE,                "none") \
	X(WAIT_NO_RAIL_ANSWERS,     "no_rail_answers") \
	X(WAIT_PEER_NOT_ACCEPTING,  "peer_not_accepting") \
	X(WAIT_PEER_NOT_CONNECTING, "peer_not_connecting") \
	X(WAIT_PEER_SILENT,         "peer_silent") \
	X(WAIT_PEER_NOT_RECEIVING,  "peer_not_receiving") \
	X(WAIT_PEER_NOT_SENDING,    "peer_not_sending") \
	X(WAIT_CALLER_NOT_POLLING,  "caller_not_polling")

/* Why a connection entered `failed`. */
#define FAILURES(X) \
	X(FAILURE_NONE,            "none") \
	X(FAILURE_CONNECT_TIMEOUT, "connect_timeout") /* no rail answered in time */ \
	X(FAILURE_PEER_TIMEOUT,    "peer_timeout")    /* silent on every rail for too long */ \
	X(FAILURE_PEER_LOST,       "peer_lost")       /* its endpoints are gone: killed or exited */ \
	X(FAILURE_PEER_CLOSED,     "peer_closed")     /* it closed its end with work pending here */ \
	X(FAILURE_REFUSED,         "refused")         /* the listener is closed */ \
	X(FAILURE_SIZE_MISMATCH,   "size_mismatch")   /* a send was larger than its receive */ \
	X(FAILURE_ABORTED,         "aborted")         /* memory was deregistered under a request */ \
	X(FAILURE_RESOURCES,       "resources")       /* memory, or a limit, ran out */

#define INIT_FAILURES(X) \
	X(INIT_NO_PROVIDER, "no_provider") \
	X(INIT_NO_RAILS,    "no_rails") \
	X(INIT_RESOURCES,   "resources")

#define REQUEST_STAGES(X) \
	X(REQUEST_POSTED,        "posted") \
	X(REQUEST_ADVERTISED,    "advertised") \
	X(REQUEST_STRIPE_SENT,   "stripe_sent") \
	X(REQUEST_STRIPE_LANDED, "stripe_landed") \
	X(REQUEST_RESENT,        "resent") \
	X(REQUEST_FLUSHED,       "flushed") \
	X(REQUEST_DONE,          "done")

/* NCCL makes an all-to-all, a gather or a scatter of sends and receives. */
#define OPERATIONS(X) \
	X(OPERATION_ALL_REDUCE,     "all-reduce") \
	X(OPERATION_ALL_GATHER,     "all-gather") \
	X(OPERATION_REDUCE_SCATTER, "reduce-scatter") \
	X(OPERATION_BROADCAST,      "broadcast") \
	X(OPERATION_REDUCE,         "reduce") \
	X(OPERATION_SEND,           "send") \
	X(OPERATION_RECEIVE,        "receive") \
	X(OPERATION_OTHER,          "other")

/* How far a collective has got at one rank. */
#define PROGRESSES(X) \
	X(PROGRESS_CALLED,   "called")  /* NCCL is still in the call, where it connects at first use */ \
	X(PROGRESS_ENTERED,  "entered") /* its kernel is in the GPU's queue */ \
	X(PROGRESS_RUNNING,  "running") \
	X(PROGRESS_FINISHED, "finished")

/* NOLINTBEGIN(bugprone-macro-parentheses): these take names and lists */
#define WORD_ENUM(id, word) id,
#define WORD_TEXT(id, word) word,

/* Defines `enum type`, its count, and type_name(), which is safe on any stored number. */
#define VOCABULARY(type, LIST, count) \
	enum type { LIST(WORD_ENUM) count }; \
	static inline const char *type##_name(unsigned value) \
	{ \
		static const char *const words[] = { LIST(WORD_TEXT) }; \
		return value < (count) ? words[value] : "unknown"; \
	}

/* NOLINTEND(bugprone-macro-parentheses) */

VOCABULARY(stage,         STAGES,         STAGE_COUNT)
VOCABULARY(direction,     DIRECTIONS,     DIRECTION_COUNT)
VOCABULARY(probe_result,  PROBE_RESULTS,  PROBE_RESULT_COUNT)
VOCABULARY(path_state,    PATH_STATES,    PATH_STATE_COUNT)
VOCABULARY(rail_role,     RAIL_ROLES,     RAIL_ROLE_COUNT)
VOCABULARY(rail_condition, RAIL_CONDITIONS, RAIL_CONDITION_COUNT)
VOCABULARY(protection,    PROTECTIONS,    PROTECTION_COUNT)
VOCABULARY(wait_reason,   WAIT_REASONS,   WAIT_REASON_COUNT)
VOCABULARY(failure,       FAILURES,       FAILURE_COUNT)
VOCABULARY(init_failure,  INIT_FAILURES,  INIT_FAILURE_COUNT)
VOCABULARY(request_stage, REQUEST_STAGES, REQUEST_STAGE_COUNT)
VOCABULARY(operation,     OPERATIONS,     OPERATION_COUNT)
VOCABULARY(progress,      PROGRESSES,     PROGRESS_COUNT)

/* clang-format on */
