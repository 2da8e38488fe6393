/* What the demo's state files say about standby rails. */
#pragma once

#include "tools/run/scratch.h"

/* Over all ranks, on rails that their devices borrow. */
uint64_t standby_bytes_received(const struct scratch *scratch);

/* For each device that has borrowed, how its protection changed. */
void print_borrowers(const struct scratch *scratch);
