/* The plugin's one thread. It calls `tick`, and then sleeps for as long as that says. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Harmless if it runs already. Calls to these three must not overlap. */
bool timer_start(int64_t (*tick)(void));
/* Waits for a tick under way. */
void timer_stop(void);
/* In the child of a fork, which has no such thread. */
void timer_disown(void);

/* Ends the present sleep, which a `tick` that returned NEVER needs. */
void timer_wake(void);
