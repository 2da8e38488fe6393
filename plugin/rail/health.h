/*
 * Judges paths and peers. Suspicion is relative: a path is down only when it makes no progress
 * while the same peer answers on another. So the timeouts can be short without blaming the network
 * for a peer that was descheduled, and a false alarm costs only a resend.
 */
#pragma once

#include "plugin/rail/peer.h"

/* Takes it down, or has its stripes sent again, if the evidence calls for that. */
void health_judge_path(struct path *path);
/* Returns whether any path has become slow, or is so no longer. */
bool health_judge_rates(struct peer *peer);
/* Whether something is late, so that its paths should be probed in a hurry. */
bool health_is_worrying(const struct peer *peer);

/* An answer or a landing on this path has ended a silence of the peer's, which was this long. */
void health_note_life(struct path *path, int64_t silence);
/* A probe sent at `stamp` was answered on a path that has proven itself. */
void health_note_answer(struct path *path, int64_t stamp);
void health_note_failure(struct path *path);
/* The peer's writes to this rail of ours have failed, so its paths are looked at closely. */
void health_accuse(struct peer *peer, unsigned local);
