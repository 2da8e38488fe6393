/*
 * This process's account of pinned memory, against its limit (ulimit -l). The kernel counts each
 * registration in full, so memory that is registered on four rails counts four times.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "plugin/util/log.h"

void memlock_add(size_t bytes);
void memlock_remove(size_t bytes);
/* In the child of a fork, which inherits no pinned memory. */
void memlock_disown(void);

/* Whether so many more bytes stay within the quarter of the limit that standbys may help to fill.
 */
bool memlock_is_ample(size_t bytes);

/* Adds the account, the limit and the remedy to a message about a lack of memory. */
void memlock_explain(struct line *line);
