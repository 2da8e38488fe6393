#ifndef RAILSCOPE_TOOLS_DEMO_STAGES_H
#define RAILSCOPE_TOOLS_DEMO_STAGES_H

#include "tools/run/scratch.h"

/* Prints how both ends of each connection of the ring got to `connected`, from the state files. */
void print_ring_stages(const struct scratch *scratch, int ranks);

#endif
