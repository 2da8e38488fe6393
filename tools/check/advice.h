/* The value for RAILSCOPE_RAILS that a check suggests. It never makes a job worse. */
#pragma once

#include "tools/check/cluster.h"

struct advice {
	char rails[NODE_RAILS_MAX * RAIL_NAME_BYTES + 1]; /* empty if no value is safe */
	bool leaves_out_any; /* otherwise it only names what a job gets anyway */
};

struct advice advise(const struct cluster *cluster);
