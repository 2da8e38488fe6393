/* The simulated libfabric, as the rest of the simulation sees it. */
#ifndef RAILSCOPE_SIM_PROVIDER_H
#define RAILSCOPE_SIM_PROVIDER_H

#include "tests/sim/network.h"

/* While this is set, libfabric fails at its first call. */
extern bool provider_is_broken;

bool provider_listens_at(struct adapter *adapter, uint16_t port);

/* Resets this NIC's connections, which loses what they have buffered. */
void flows_reset(const struct adapter *adapter);
/* The kernel closes the sockets of a process that is killed, and their other ends hear of it. */
void flows_note_kill(void);
/* Has some stalled connections try again now, and leaves the others to sit out their back-off. */
void flows_nudge(void);
/* Drops what closed endpoints have left on its way. */
void flows_clear(void);

#endif
