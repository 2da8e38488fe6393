/*
 * Descriptors and ports that have run out. libfabric does not say so: an `accept` that fails is
 * tried again for ever, and a dial that fails looks like a peer that does not answer. So the
 * plugin asks the kernel.
 */
#pragma once

#include <stdbool.h>

#include "plugin/util/log.h"

/* An endpoint would not open, with this libfabric error. From any thread. */
void shortage_note_error(int error);

/* If something has run out, adds a space and the limit, its value and the remedy. */
bool shortage_explain(struct line *line);

/*
 * Warns of a shortage, and then not again for some minutes. Ports are looked at only if
 * `libfabric_has_failed` since the last call. Calls must not overlap.
 */
void shortage_watch(bool libfabric_has_failed);
