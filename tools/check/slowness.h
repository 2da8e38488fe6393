/* Whether a slow route is the fault of its sender, of its receiver, or of the way between. */
#pragma once

#include "tools/check/findings.h"

/* Whether its rate so far would lead to a finding, and so is worth measuring again. */
bool route_is_suspect(const struct cluster *cluster, const struct member *member, int hop,
		      int rail);

void find_slow_rails(struct findings *findings, const struct member *member);
