/* Passes a rail's errors from its provider on to the observers, without flooding them. */
#ifndef RAILSCOPE_RAIL_PROVIDER_ERRORS_H
#define RAILSCOPE_RAIL_PROVIDER_ERRORS_H

#include "plugin/fabric/lane.h"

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

#endif
