/* The figures at the head of a check's report. */
#pragma once

#include <stdio.h>

#include "tools/check/cluster.h"

/*
 * A row for each node if that is `full` or fits a screen, and otherwise
 * one for each rail's name.
 */
void print_tables(FILE *out, const struct cluster *cluster, bool full);
