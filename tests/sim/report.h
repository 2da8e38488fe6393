/* What runs tell: their story, a broken invariant, and a tally of what they have exercised. */
#ifndef RAILSCOPE_SIM_REPORT_H
#define RAILSCOPE_SIM_REPORT_H

#include <stdint.h>

#include "tests/origins/origins.h"
#include "tests/sim/scenario.h"

/* clang-format off */
#define INVARIANTS(X) \
	X(INVARIANT_NONE,       "none") \
	X(INVARIANT_DELIVERY,   "wrong delivery") \
	X(INVARIANT_LOST_SEND,  "lost send") \
	X(INVARIANT_LATE_WRITE, "late write") \
	X(INVARIANT_LATE_READ,  "late read") \
	X(INVARIANT_ERROR,      "wrong error") \
	X(INVARIANT_PROGRESS,   "no progress") \
	X(INVARIANT_DEADLINE,   "missed deadline") \
	X(INVARIANT_BLAME,      "wrong blame") \
	X(INVARIANT_COUNTERS,   "wrong counter") \
	X(INVARIANT_LEAK,       "leak") \
	X(INVARIANT_API,        "misuse of libfabric")

#define TALLIES(X) \
	X(TALLY_RECEIVES,       "buffers received") \
	X(TALLY_FAULTS,         "faults") \
	X(TALLY_FAILED_CALLS,   "failed calls") \
	X(TALLY_FAILOVERS,      "failovers") \
	X(TALLY_REVOCATIONS,         "revocations") \
	X(TALLY_WRITES_STOPPED, "writes stopped by a revocation") \
	X(TALLY_FLUSHES,        "flushes of GPU memory") \
	X(TALLY_ABORTS,         "aborts under a request") \
	X(TALLY_SHARED_EXITS,   "early finalizes on a shared worker") \
	X(TALLY_EAGER_SURVIVORS, "eager messages that outlived their sender") \
	X(TALLY_SHORT_SURVIVORS, "short writes that outlived their sender") \
	X(TALLY_TIMEOUTS,       "timeouts behind a black hole") \
	X(TALLY_DROPS,          "drops from a full queue") \
	X(TALLY_LIVES,          "communicators on threads of their own") \
	X(TALLY_ERRORS,         "rightful errors")

#define CROWD_PHASES(X) \
	X(CROWD_CONNECT,  "connect") \
	X(CROWD_EXCHANGE, "exchange") \
	X(CROWD_REST,     "rest") \
	X(CROWD_FAILOVER, "failover") \
	X(CROWD_CLOSE,    "close")

VOCABULARY(crowd_phase, CROWD_PHASES, CROWD_PHASE_COUNT)
VOCABULARY(invariant, INVARIANTS, INVARIANT_COUNT)
VOCABULARY(tally,     TALLIES,    TALLY_COUNT)
/* clang-format on */

/* What a crowd of peers costs the worker at its centre. */
enum cost {
	COST_BYTES,
	COST_MESSAGES,
	COST_PROBES,
	COST_CALLS,
	COST_PROCESSOR_NS,
	COST_FAILOVERS,
	COST_REVOCATIONS,
	COST_VIRTUAL_NS,
	COST_COUNT,
};

enum { CALLS_LISTED = 1 << 16 };

/* In memory that outlasts the process which runs the seeds. */
extern struct report {
	int verbosity;
	uint64_t seed; /* the latest to begin */
	enum form form;
	uint64_t number; /* of that run in its series: a seed, a call or a crowd */
	uint64_t digest; /* of the latest to end */
	int64_t virtual_ms;
	uint64_t tallies[TALLY_COUNT];
	uint64_t crossed[ORIGIN_COUNTER_COUNT]; /* a bit for each power of two */

	/* Allocations and libfabric calls are numbered together, from 1. */
	unsigned failing_call;
	unsigned calls;
	bool allocates[CALLS_LISTED];

	uint64_t costs[CROWD_PHASE_COUNT][COST_COUNT];
	uint64_t total_costs[COST_COUNT];

	enum invariant broken;
	char detail[400];
} * report;

void report_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define tell(...)	 (report->verbosity >= 1 ? report_line(__VA_ARGS__) : (void)0)
#define tell_detail(...) (report->verbosity >= 2 ? report_line(__VA_ARGS__) : (void)0)

/* Ends the process. */
void violate(enum invariant invariant, const char *format, ...)
	__attribute__((format(printf, 2, 3), noreturn));

#define require(condition, ...) ((condition) ? (void)0 : violate(__VA_ARGS__))

#endif
