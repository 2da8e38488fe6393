/* A provider's error as a log line, as a record, and as an entry of the state file. */
#pragma once

#include "plugin/telemetry/observe.h"
#include "state_file.h"

void provider_error_log(const struct provider_error *error, bool warn);
/* Each text becomes one line of printable ASCII, cut to fit. */
struct provider_report provider_error_report(const struct provider_error *error);
/* The caller keeps other writers of the table out. */
void provider_error_keep(struct state_provider_error table[STATE_PROVIDER_ERRORS],
			 const struct provider_report *report);
