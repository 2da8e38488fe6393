/* What changes on some NICs from one moment to another, for a command that tests them. */
#pragma once

#include "plugin/nics/watcher.h"

struct nic_span {
	const char *rail;	  /* the caller sets this, for nic_spans_begin() */
	struct nic_change change; /* nic_spans_end() sets this; words.h explains it */
	int watch;
	uint64_t awaited;
	struct nic_totals before;
};

/* Each waits for a reading of all the NICs, but for at most 6 s. Call both in the same process. */
void nic_spans_begin(struct nic_span *spans, unsigned count);
void nic_spans_end(struct nic_span *spans, unsigned count);
