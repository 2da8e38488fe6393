/* The asking half of probing: one attempt at a time on each path. cadence.c says when. */
#pragma once

#include "plugin/rail/peer.h"

void probe_begin(struct path *path);
/* Ends the attempt if its time is up. */
void probe_expire(struct path *path);
/* Posts the attempt's probe if that is still to do. Returns when to try again, or NEVER. */
int64_t probe_post(struct path *path);

/* Each returns false for a message that makes no sense. */
bool probe_take_reply(struct path *path, const struct probe *reply, size_t size);
bool probe_take_rebuff(struct path *path, const struct probe *rebuff);

/* Sends the path's messages over a new connection from now on. */
void probe_redial(struct path *path);
