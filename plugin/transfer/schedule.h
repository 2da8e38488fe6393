/* How a message is cut into stripes, and which path takes the next one. */
#pragma once

#include "plugin/transfer/hub.h"

static inline struct outlet *partner_outlet(struct partner *partner, const struct path *path)
{
	return &partner->outlets[path - partner->peer->paths];
}

/* For stripe_unit(). */
uint8_t schedule_shift(struct partner *partner, uint32_t size);

/*
 * The path that would finish a stripe first, or NULL if it had better wait. Sets *retry where the
 * wait is for a provider that has refused a post, since no event will tell when that is over.
 */
struct path *schedule_path(struct partner *partner, uint32_t bytes, bool *retry);
