/*
 * This process's state file. Where none can be made, the same tables live in private memory, so
 * that nothing else needs to know.
 */
#pragma once

#include <stdbool.h>

#include "state_file.h"

/* Valid after state_open(), which alone replaces it. */
extern struct state_file *state;
/* As in the header, which reads as zeros once the file has been cut short. */
extern struct identity state_self;

/* Keeps the present file, unless it is gone or the settings have changed. Fails only for memory. */
bool state_open(void);
/*
 * Takes room for a part of the file, before its first use. A touch of any other part would fault if
 * the file system were full. The headers of the tables have theirs from the start.
 */
bool state_reserve(const void *part, size_t size);
/* At each tick of the timer. */
void state_beat(bool has_comms);
/* For the timer. Warns once if the file has been removed or cut short. */
void state_watch(void);
void state_mark_exited(void);
/* In the child of a fork, which must neither write its parent's file nor keep it locked. */
void state_disown(void);
