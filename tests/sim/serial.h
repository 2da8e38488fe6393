/*
 * With real threads, one at a time is inside the simulation. ThreadSanitizer is told to ignore that
 * lock and all that is done under it. It would otherwise take each reading of the clock for
 * synchronisation between the plugin's threads, and find no race.
 */
#ifndef RAILSCOPE_SIM_SERIAL_H
#define RAILSCOPE_SIM_SERIAL_H

#include "tests/sim/scenario.h"

/* Holds the lock to the end of the block. It begins each function that the plugin or a caller's
 * thread enters by, and may nest. */
#define SERIALIZE() \
	__attribute__((cleanup(serial_leave_if), unused)) const bool serialized = serial_enter_if()

void serial_enter(void);
void serial_leave(void);

static inline bool serial_enter_if(void)
{
	if (scenario.form == FORM_THREADS)
		serial_enter();
	return scenario.form == FORM_THREADS;
}

static inline void serial_leave_if(const bool *entered)
{
	if (*entered)
		serial_leave();
}

#endif
