/* The answering half of probing. An answer goes back along the path of its probe. */
#pragma once

#include "plugin/rail/peer.h"

/* Returns false for a probe that is malformed or not meant for this station. */
bool reply_take_probe(struct rail *rail, const struct probe *probe, size_t size);

/* Posts the reply that is owed on this path. Returns when to try again, or NEVER. */
int64_t reply_post(struct path *path);
void rebuffs_post(struct station *station);
