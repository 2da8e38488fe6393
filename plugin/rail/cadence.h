/* When each path is probed. */
#pragma once

#include "plugin/rail/peer.h"

/*
 * Begins the probes that are due, at a quick pace on the paths in use if `hurried`. Returns when
 * the next probe is due or expires.
 */
int64_t cadence_run(struct peer *peer, bool hurried);

/* Each sets the time of the path's next probe. */
void cadence_after_answer(struct path *path);
void cadence_after_failure(struct path *path);

/* A peer is relaxed while nothing waits for it and all is well. */
void cadence_set_relaxed(struct peer *peer, bool relaxed);
/* How seldom this station would have the paths of relaxed peers probed. It may be under a second.
 */
int64_t cadence_idle_interval(const struct station *station);
