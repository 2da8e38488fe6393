#include "plugin/nics/span.h"

#include <unistd.h>

/* Long enough for the watcher to call a NIC stalled. */
#define PATIENCE (6 * NS_PER_S)

enum { PAUSE_US = 2000 };

static bool has_answered(const struct nic_span *span)
{
	struct nic_status status = nic_watch_status(span->watch);

	return status.readings >= span->awaited || status.recent.stalled;
}

static void read_all(struct nic_span *spans, unsigned count)
{
	int64_t deadline = clock_ns(CLOCK_MONOTONIC) + PATIENCE;

	for (unsigned i = 0; i < count; i++)
		spans[i].awaited = nic_watch_refresh(spans[i].watch);
	for (unsigned i = 0; i < count; i++) {
		while (!has_answered(&spans[i]) && clock_ns(CLOCK_MONOTONIC) < deadline) {
			nic_watcher_tend();
			usleep(PAUSE_US);
		}
	}
}

void nic_spans_begin(struct nic_span *spans, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		spans[i].watch = nic_watch(spans[i].rail, 0);
	read_all(spans, count);
	for (unsigned i = 0; i < count; i++)
		spans[i].before = nic_watch_status(spans[i].watch).totals;
}

void nic_spans_end(struct nic_span *spans, unsigned count)
{
	read_all(spans, count);
	for (struct nic_span *span = spans; span < spans + count; span++) {
		struct nic_status status = nic_watch_status(span->watch);

		span->change = nic_change_between(&span->before, &status.totals);
		span->change.stalled = status.recent.stalled;
		nic_unwatch(span->watch);
	}
}
