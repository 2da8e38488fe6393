/* Passes a rail's errors from its provider on to the observers, without flooding them. */
#pragma once

#include "plugin/transport/ofi/iface.h"

enum { RECENT_ERRORS = 4 };

/* One that has been passed on, and is not passed on again for a while. */
struct recent_error {
	int64_t expires;
	int error;
	int vendor_code;
	bool warned;
};

struct rail;

void rail_report_error(struct rail *rail, const struct lane_error *error);
