/*
 * Whoever may write the state file can cut it short, and the next touch of its mapping then raises
 * SIGBUS. A handler puts private memory in the mapping's place, and the touch is made again. Every
 * other SIGBUS goes on to the handler that the program had.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Guards this mapping in place of any earlier one. NULL guards none. */
void truncation_guard(void *mapping, size_t size);
/* Does what the handler does, for a cut that has been noticed in another way. */
bool truncation_detach(void);
bool truncation_has_detached(void);
