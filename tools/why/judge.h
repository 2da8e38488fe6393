/* What each stuck wait points to, taken by itself. */
#ifndef RAILSCOPE_TOOLS_WHY_JUDGE_H
#define RAILSCOPE_TOOLS_WHY_JUDGE_H

#include "tools/why/leads.h"

/* Gives each lead its target and, unless that is stuck in turn, its cause. */
void leads_judge(const struct leads *leads);

#endif
