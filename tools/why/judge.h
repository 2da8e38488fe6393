/* What each stuck wait points to, taken by itself. */
#pragma once

#include "tools/why/leads.h"

/* Gives each lead its target and, unless that is stuck in turn, its cause. */
void leads_judge(const struct leads *leads);
