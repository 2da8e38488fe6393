/*
 * This process's account of pinned memory, against its limit (ulimit -l). The kernel counts each
 * registration in full, so memory that is registered on four rails counts four times.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "plugin/util/log.h"

enum memlock_use {
	MEMLOCK_REGISTERED,
	/* A provider pins this later, at a moment when it cannot report a failure. */
	MEMLOCK_SET_ASIDE,
};

/* Returns false if this would leave no room for what is set aside. The kernel judges the rest. */
bool memlock_take(enum memlock_use use, size_t bytes);
void memlock_return(enum memlock_use use, size_t bytes);
/* In the child of a fork, which inherits no pinned memory. */
void memlock_disown(void);

/* Adds the account, the limit and the remedy to a message about a lack of memory. */
void memlock_explain(struct line *line);
