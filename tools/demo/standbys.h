/* What the demo's state files say about standby rails. */
#pragma once

#include "tools/run/scratch.h"

/* Over all ranks. */
struct standby_use {
	uint64_t received_bytes; /* on rails that their devices borrow */
	bool borrowing;		 /* some device says so */
};

struct standby_use standby_use(const struct scratch *scratch);

/* For each device that has borrowed, how its protection changed. */
void print_borrowers(const struct scratch *scratch);
