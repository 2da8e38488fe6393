/* What takes the place of the plugin's clock, random numbers and timer, and of the kernel. */
#ifndef RAILSCOPE_SIM_STAND_INS_H
#define RAILSCOPE_SIM_STAND_INS_H

#include <stdbool.h>

/* Whether the plugin wants another tick, as it does while it has any communicator. */
bool timer_is_set(void);

#endif
