/* The stripes in flight on a path or a rail, and the rate at which it delivers while it has any. */
#pragma once

#include "plugin/util/clock.h"
#include "plugin/util/numbers.h"

/* How soon old deliveries stop counting toward the rate. */
#define LOAD_MEMORY (100 * NS_PER_MS)

/* The time that a message's short tail takes is latency, and must not read as a crawling rate. */
enum { LOAD_BYTES_LEAST = 4 * KIB };

struct load {
	uint64_t bytes;
	uint32_t stripes;
	int64_t progress_at; /* when it last became busy or lost a stripe */
	int64_t measured_at;
	double recent_bytes;
	double recent_ns;
	double rate; /* bytes a nanosecond; 0 until measured */
};

static inline void load_add(struct load *load, uint32_t bytes, int64_t now)
{
	if (!load->stripes++)
		load->progress_at = now;
	load->bytes += bytes;
}

/* Returns the time that it has been busy since the last call. */
static inline int64_t load_remove(struct load *load, uint32_t bytes, bool delivered, int64_t now)
{
	int64_t busy = now - load->progress_at;

	load->stripes--;
	load->bytes -= bytes;
	load->progress_at = now;
	if (delivered) {
		double kept = (double)LOAD_MEMORY / (double)(LOAD_MEMORY + now - load->measured_at);

		load->recent_bytes = load->recent_bytes * kept + MAX(bytes, LOAD_BYTES_LEAST);
		load->recent_ns = load->recent_ns * kept + (double)MAX(busy, 1);
		load->rate = load->recent_bytes / load->recent_ns;
		load->measured_at = now;
	}
	return busy;
}

/* The time until now is not to count against its rate. */
static inline void load_skip_outage(struct load *load, int64_t now)
{
	load->progress_at = now;
}

static inline void load_forget_rate(struct load *load)
{
	load->recent_bytes = load->recent_ns = load->rate = 0;
}

static inline uint64_t load_bytes_per_second(const struct load *load)
{
	return (uint64_t)(load->rate * (double)NS_PER_S);
}
