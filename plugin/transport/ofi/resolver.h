/*
 * Before libfabric 1.21, a post on verbs that has to connect first waits for ARP: two seconds if
 * the peer's NIC is dead, during which no rail moves. A resolver asks the kernel the same question
 * without waiting, and holds back such posts until the answer is there for the provider to find.
 */
#pragma once

#include <sys/types.h>

#include "plugin/transport/transport.h"

struct resolver;

/* Sets `opened` to NULL where the provider needs none. The last three calls accept that too. */
int resolver_open(const struct nic *nic, struct resolver **opened);

bool resolver_allows(struct resolver *resolver, enum endpoint role, destination to);
/* Takes what a post that it allowed has returned. */
void resolver_note(struct resolver *resolver, enum endpoint role, destination to, ssize_t result);

/* Returns false if there is no memory. */
bool resolver_add(struct resolver *resolver, destination to, const struct address *address);
/* Any connection of this endpoint may have ended. */
void resolver_doubt(struct resolver *resolver, enum endpoint role);
void resolver_close(struct resolver *resolver);
