/* When each path is probed. */
#ifndef RAILSCOPE_RAIL_CADENCE_H
#define RAILSCOPE_RAIL_CADENCE_H

#include "plugin/rail/peer.h"

/*
 * Begins the probes that are due, at a quick pace on the paths in use if `hurried`. Returns when
 * the next probe is due or expires.
 */
int64_t cadence_run(struct peer *peer, bool hurried);

/* Each sets the time of the path's next probe. */
void cadence_after_answer(struct path *path);
void cadence_after_failure(struct path *path);

#endif
