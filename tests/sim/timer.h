/* What takes the place of the plugin's timer: an alarm, or a thread where callers are threads. */
#ifndef RAILSCOPE_SIM_TIMER_H
#define RAILSCOPE_SIM_TIMER_H

#include "plugin/runtime/timer.h"

/* Whether the plugin wants another tick of the alarm, as it does while it has any communicator. */
bool timer_is_set(void);

#endif
