/* What a node reads about its probes from its own plugin's state file. */
#pragma once

#include "tools/check/protocol.h"
#include "tools/run/scratch.h"

/*
 * Fills reply->paths from a survey taken after `since`, a time on the state file's clock. Returns
 * true once there is nothing left to wait for: every rail and standby works toward every target.
 */
bool paths_read(struct reply *reply, const struct scratch *scratch, const struct profile *profile,
		const struct order *order, int64_t since);
