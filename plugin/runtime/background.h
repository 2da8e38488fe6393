/* The live communicators, and what the timer does for them when their callers go quiet. */
#pragma once

#include "plugin/runtime/comm.h"

void roster_add(struct comm *comm);
/* Closes all that it has. It is freed now, or by the timer once it owes no delivery. */
void roster_end(struct comm *comm);
/* Its thread has ended. Has the timer end it too, once it is abandoned. */
void roster_orphan(struct comm *comm);
bool roster_empty(void);

/* One round of progress, heartbeat and survey. Returns how long until the next. */
int64_t roster_tick(void);

/* At exit: gives what is owed a moment to arrive, and then makes every call do nothing. */
void roster_freeze(void);
/* In the child of a fork. */
void roster_disown(void);
