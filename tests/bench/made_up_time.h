/*
 * A clock for a whole process that moves only when it is told to. Under callgrind a message takes a
 * hundred times as long as on a NIC, and whatever runs by the clock would be counted as often.
 */
#pragma once

#include <stdint.h>

/* From now on the monotonic clocks stand still, and a thread in a timed wait never times out. */
void made_up_time_begin(void);
void made_up_time_pass(int64_t ns);
