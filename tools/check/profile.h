/* What a node reads from its own plugin's state file, and from the kernel. */
#pragma once

#include <string.h>

#include "common/text.h"
#include "tools/check/protocol.h"
#include "tools/run/scratch.h"

void profile_read(struct profile *profile, const struct scratch *scratch);

/*
 * Fills reply->paths from a survey taken after `since`, a time on the state file's clock. Returns
 * true once there is nothing left to wait for: every rail works toward every target.
 */
bool paths_read(struct reply *reply, const struct scratch *scratch, const struct order *order,
		int64_t since);

/* The name that RAILSCOPE_RAILS takes for a rail's label: lo for lo#1. */
static inline struct text rail_setting_name(const char *label)
{
	return text_safe(label, strcspn(label, "#"));
}
