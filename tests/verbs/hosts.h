/* The two hosts that guest.sh wires up, as the two devices of one process. */
#pragma once

#include "tests/integration/pair.h"

/* Mends whatever an earlier test broke, and opens `sender` and `receiver`. */
void hosts_open(void);
/* Connects the sender, on a0 and a1, to the receiver, on b0 and b1. */
struct link hosts_link(void);
/* Allows warnings, since paths may flap on a machine this slow. */
void hosts_close(struct link *link);

/* Runs lines of `ip` commands. */
void ip(const char *lines);
void hosts_mend(void);

/* As of now, for a rail that one communicator has open. */
struct rail_counters counters_of(const char *rail);
/* The number that follows `key` in a file of /proc or /sys. */
uint64_t number_in(const char *path, const char *key);
