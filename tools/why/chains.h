/*
 * From leads to culprits. Each stuck wait either shows a cause by itself (its peer is stopped, cut
 * off, or waits for nothing) or leads to a peer that is stuck in turn. The first kind makes the
 * findings, the second lines up behind them, and what lines up behind nothing goes in a circle.
 */
#pragma once

#include "tools/why/finding.h"

/* The leads have been judged. */
void chains_follow(GPtrArray *findings, const struct leads *leads);
