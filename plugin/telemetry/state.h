/*
 * This process's state file. Where none can be made, the same tables live in private memory, so
 * that nothing else needs to know.
 */
#pragma once

#include <stdbool.h>

#include "state_file.h"

/* Valid after state_open(), which alone replaces it. */
extern struct state_file *state;

/* Keeps the present file, unless it is gone or the settings have changed. Fails only for memory. */
bool state_open(void);
/* For the timer. Warns once if the file has been removed. */
void state_watch(void);
/* In the child of a fork, which must neither write its parent's file nor keep it locked. */
void state_disown(void);
