/*
 * Before libfabric 1.21, a post on verbs that has to connect first waits for ARP: two seconds if
 * the peer's NIC is dead, during which no rail moves. A dialler asks the kernel the same question
 * without waiting, and holds back such posts until the answer is there for the provider to find.
 */
#pragma once

#include <sys/types.h>

#include "plugin/transport/ofi/iface.h"

struct dialler;

/* Sets `opened` to NULL where the provider needs none. The last three calls accept that too. */
int dialler_open(const struct nic *nic, struct dialler **opened);

bool dialler_allows(struct dialler *dialler, enum endpoint role, destination to);
/* Takes what a post that it allowed has returned. */
void dialler_note(struct dialler *dialler, enum endpoint role, destination to, ssize_t result);

/* Returns false if there is no memory. */
bool dialler_add(struct dialler *dialler, destination to, const struct address *address);
/* Any connection of this endpoint may have ended. */
void dialler_doubt(struct dialler *dialler, enum endpoint role);
void dialler_close(struct dialler *dialler);
