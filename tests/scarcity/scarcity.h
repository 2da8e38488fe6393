/*
 * The linker routes the plugin's requests for memory, threads and descriptors here, to refuse one.
 * Its timer runs on real time, so a request is named by its place in the code, not by a number.
 */
#pragma once

#include <stdbool.h>

/* Places are numbered from 0, as they are first reached. */
unsigned scarcity_places(void);
const char *scarcity_function(unsigned place);

/* Refuses the request that this place makes for the `visit`th time from now, counted from 1. */
void scarcity_arm(unsigned place, unsigned visit);
bool scarcity_has_struck(void);

/* Of memory that the plugin holds. */
unsigned scarcity_blocks(void);
