/*
 * This process's account of pinned memory, against its limit (ulimit -l). The kernel counts each
 * registration in full, so memory that is registered on four rails counts four times.
 */
#pragma once

#include <stddef.h>

#include "plugin/util/log.h"

void memlock_add(size_t bytes);
void memlock_remove(size_t bytes);
/* In the child of a fork, which inherits no pinned memory. */
void memlock_disown(void);

/* Adds the account, the limit and the remedy to a message about a lack of memory. */
void memlock_explain(struct line *line);
