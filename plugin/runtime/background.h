/* What the timer does for workers whose callers have gone quiet, and how all ends. */
#pragma once

#include "plugin/core/comm.h"

/* One round of progress, heartbeat and snapshot. Returns how long until the next. */
int64_t background_tick(struct nic_list *nics);
/* Until no communicator or worker is left. */
void background_watch_links(void);

/* Takes a snapshot out of turn. */
void background_survey(void);

void background_end_comm(struct comm *comm);
/* Its thread has ended. Has the timer end it too, once it is abandoned. */
void background_adopt(struct comm *comm);
/*
 * At exit: gives the acks that are owed a moment to arrive, and then
 * makes every call do nothing.
 */
void background_freeze(void);
