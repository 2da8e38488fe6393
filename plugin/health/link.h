/* The kernel's word that a NIC's link is down, learned once for the process. */
#pragma once

#include "plugin/transport/nic.h"

/* Without netlink there are no such events, and probes find a dead link as any other fault. */
void links_watch(void);
/* Counts each event, and those of RDMA ports, in the NIC's `link_losses`. For the timer alone. */
void links_poll(struct nic_list *list);
void links_unwatch(void);
