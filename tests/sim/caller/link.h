/* The connections of a run, each with the messages that are to cross it. */
#ifndef RAILSCOPE_SIM_LINK_H
#define RAILSCOPE_SIM_LINK_H

#include "tests/sim/caller/host.h"

void links_draw(void);

/* Makes one round of this host's calls. Returns whether anything came of them. */
bool links_step(struct host *host);
bool links_closed(const struct rank *rank);
/* After finalize, which has closed whatever was open. */
void links_forget(const struct rank *rank);
/* Has one of this host's ends abort at its next turn. */
void links_abort_one(const struct host *host);

#endif
