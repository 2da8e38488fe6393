/*
 * The counters that the plugin keeps, listed once for the state file's layout, the exporter's
 * exposition and the reference page. Each is a uint64_t with one writer.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "vocabulary.h"

/* clang-format off */

/*
 * X(field, metric, type, unit, help)
 *
 * type: COUNTER and GAUGE add up over the slots of one rail or communicator; of a PEAK gauge the
 *       largest counts.
 * unit: PLAIN, or NANOSECONDS for what is exposed in seconds.
 */
#define RAIL_METRICS(X) \
	X(sent_bytes, "railscope_rail_sent_bytes_total", COUNTER, PLAIN, \
	  "Payload bytes sent over this rail, each counted once.") \
	X(received_bytes, "railscope_rail_received_bytes_total", COUNTER, PLAIN, \
	  "Payload bytes received over this rail, each counted once.") \
	X(sent_messages, "railscope_rail_sent_messages_total", COUNTER, PLAIN, \
	  "Stripes and eager messages sent over this rail.") \
	X(received_messages, "railscope_rail_received_messages_total", COUNTER, PLAIN, \
	  "Stripes and eager messages received over this rail.") \
	X(resent_bytes, "railscope_rail_resent_bytes_total", COUNTER, PLAIN, \
	  "Payload bytes that were given to this rail and had to be sent again.") \
	X(failovers, "railscope_rail_failovers_total", COUNTER, PLAIN, \
	  "Times that a path in use on this rail was declared down.") \
	X(fences, "railscope_rail_fences_total", COUNTER, PLAIN, \
	  "Times that this rail's write target was closed to stop late writes.") \
	X(errors, "railscope_rail_errors_total", COUNTER, PLAIN, \
	  "Operations that the transport failed on this rail.") \
	X(backpressure, "railscope_rail_backpressure_total", COUNTER, PLAIN, \
	  "Operations that the transport asked to be tried again, as it may while connecting.") \
	X(dropped_messages, "railscope_rail_dropped_messages_total", COUNTER, PLAIN, \
	  "Malformed or stray messages dropped.") \
	X(busy_ns, "railscope_rail_busy_seconds_total", COUNTER, NANOSECONDS, \
	  "Time with stripes in flight on this rail, summed over workers.") \
	X(in_flight_bytes, "railscope_rail_in_flight_bytes", GAUGE, PLAIN, \
	  "Bytes of stripes sent over this rail and not yet acknowledged.") \
	X(rate, "railscope_rail_measured_bytes_per_second", PEAK, PLAIN, \
	  "The rate at which this rail lately delivered stripes while it had any to deliver.")

#define COMM_METRICS(X) \
	X(sent_bytes, "railscope_comm_sent_bytes_total", COUNTER, PLAIN, \
	  "Payload bytes of completed sends.") \
	X(received_bytes, "railscope_comm_received_bytes_total", COUNTER, PLAIN, \
	  "Payload bytes of completed receives.") \
	X(sent_messages, "railscope_comm_sent_messages_total", COUNTER, PLAIN, \
	  "Sends completed.") \
	X(received_messages, "railscope_comm_received_messages_total", COUNTER, PLAIN, \
	  "Receive buffers filled.") \
	X(peer_wait_ns, "railscope_comm_peer_wait_seconds_total", COUNTER, NANOSECONDS, \
	  "Time spent waiting for the peer to post its send or receive, summed over connections.") \
	X(wire_wait_ns, "railscope_comm_wire_wait_seconds_total", COUNTER, NANOSECONDS, \
	  "Time spent waiting for stripes to cross the network, summed over connections.") \
	X(requests_in_flight, "railscope_comm_requests_in_flight", GAUGE, PLAIN, \
	  "Requests that NCCL has posted and not yet seen complete.")

/* clang-format on */

/*
 * Bucket i holds the values up to first << (2 * i), and the last one all that are larger. Counts
 * are stored by bucket, not cumulatively.
 */
enum { HISTOGRAM_BUCKETS = 12 };

#define PROBE_RTT_FIRST_NS	UINT64_C(4000)
#define STRIPE_LATENCY_FIRST_NS UINT64_C(4000)
#define MESSAGE_SIZE_FIRST	UINT64_C(64)

struct histogram {
	uint64_t buckets[HISTOGRAM_BUCKETS];
	uint64_t sum;
};

static inline uint64_t histogram_bound(uint64_t first, unsigned bucket)
{
	return first << (2 * bucket);
}

static inline unsigned histogram_bucket(uint64_t first, uint64_t value)
{
	if (value <= first)
		return 0;

	unsigned doublings = 64U - (unsigned)__builtin_clzll((value - 1) / first);
	unsigned bucket = (doublings + 1) / 2;

	return bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1;
}

/* Arrays that a vocabulary indexes have room for it to grow without a change of layout. */
enum { WORDS_MAX = 16 };

_Static_assert((int)STAGE_COUNT <= WORDS_MAX && (int)PROBE_RESULT_COUNT <= WORDS_MAX &&
		       (int)FAILURE_COUNT <= WORDS_MAX && (int)INIT_FAILURE_COUNT <= WORDS_MAX,
	       "a vocabulary has outgrown the state file");

#define METRIC_FIELD(field, metric, type, unit, help) uint64_t field;

struct rail_counters {
	RAIL_METRICS(METRIC_FIELD)
	uint64_t paths[PATH_STATE_COUNT]; /* gauge: toward peers with connections; not `unused` */
	uint64_t probes[WORDS_MAX];	  /* by enum probe_result */
	struct histogram probe_rtt;
	struct histogram stripe_latency;
};

struct comm_counters {
	COMM_METRICS(METRIC_FIELD)
	uint64_t registered_bytes;			  /* gauge, exposed by process */
	uint64_t connections[DIRECTION_COUNT][WORDS_MAX]; /* gauge, by stage; none are `closed` */
	uint64_t stage_ns[WORDS_MAX];			  /* added as a stage is left */
	uint64_t failures[WORDS_MAX];			  /* by enum failure */
	struct histogram message_size;			  /* of sends */
	uint64_t network_ns;
};

_Static_assert(offsetof(struct rail_counters, stripe_latency) == 368 &&
		       offsetof(struct comm_counters, message_size) == 576,
	       "a counter has moved, and earlier state files would be misread: add at the end");
