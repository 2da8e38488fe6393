#pragma once

#include "tools/run/scratch.h"

/* Prints how both ends of each connection of the ring got to `connected`, from the state files. */
void print_ring_stages(const struct scratch *scratch, int ranks);
