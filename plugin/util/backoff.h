/*
 * Paces the retries of a post that libfabric refuses. Over TCP each retry may dial again, so the
 * pause grows with the time that the refusals have lasted.
 */
#pragma once

#include "plugin/util/clock.h"
#include "plugin/util/numbers.h"

#define BACKOFF_LONGEST (50 * NS_PER_MS)

/* All zero while posts are accepted. */
struct backoff {
	int64_t since;
	int64_t until;
};

static inline bool backoff_holds(const struct backoff *backoff)
{
	return backoff->until && clock_precise() < backoff->until;
}

static inline void backoff_note(struct backoff *backoff, bool accepted)
{
	if (accepted) {
		*backoff = (struct backoff){0};
		return;
	}

	int64_t now = clock_precise();

	/* A refusal long after the last one starts a new run. */
	if (!backoff->since || now > backoff->until + 10 * BACKOFF_LONGEST)
		backoff->since = now;
	backoff->until = now + MIN((now - backoff->since) / 4, BACKOFF_LONGEST);
}
