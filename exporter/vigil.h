/*
 * Holds the state files of live processes open. An epilog or logind may remove one as its job ends,
 * before the exporter has seen that end, and the descriptor still tells of it.
 */
#pragma once

#include <glib.h>

#include "common/model.h"

/* Starts out zeroed. */
struct vigil {
	GArray *files;
};

/* Visits each held file that the model no longer shows as live, for the last time once it has
 * ended. */
void vigil_follow(struct vigil *vigil, const struct model *model,
		  const struct state_visitor *visitor);
void vigil_release(struct vigil *vigil);
