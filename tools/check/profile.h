/* What a node reads about its rails from its own plugin's state file. */
#pragma once

#include "tools/check/protocol.h"
#include "tools/run/scratch.h"

/* At the start of a check. */
void profile_read(struct profile *profile, const struct scratch *scratch);
/* At its end: one record for each of the profile's rails. */
void records_read(struct rail_record *records, const struct profile *profile,
		  const struct scratch *scratch);
