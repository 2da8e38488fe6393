/* InfiniBand and RoCE ports as the rest of plugin/transport/ sees them, with no type of verbs. */
#pragma once

#include "plugin/transport/nic.h"
#include "plugin/util/log.h"

/* discovery.c */

/* Adds each port, active or not. Fails only for memory, and leaves the list to be freed. */
bool verbs_add_nics(struct nic_list *list);
/* Both leave the context alone in the child of a fork, where it is still the parent's. */
void verbs_close_nic(const struct nic *nic);
void verbs_free_nic(struct nic *nic);

/* absence.c: adds why a device with an active port gave no NIC, and the remedy. */
void verbs_explain_absence(struct line *line, const char *device);

/* events.c: never blocks. For one thread alone. */
void verbs_read_events(struct nic *nic);

/* port.c: for an address that verbs_address_is_valid() has passed. */
enum probe_result verbs_mismatch(const struct nic *nic, const struct address *address);
