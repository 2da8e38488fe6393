/* Keeps in the state file what has changed on NICs, so that `railscope why` has it after a kill. */
#pragma once

#include "nic_counters.h"

/* Replaces the note of this NIC and occasion. A NULL `host` means this one. */
void nic_notes_write(const char *host, const char *rail, enum nic_occasion occasion,
		     const struct nic_change *change);
/* For the timer: notes each new reading of the NICs that workers use. */
void nic_notes_follow(void);
/* In the child of a fork. */
void nic_notes_disown(void);
