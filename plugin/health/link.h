/* The kernel's word that a NIC has lost or regained its link or its address, learned once for the
 * process. */
#pragma once

#include "plugin/transport/nic.h"

/* Without netlink there are no such events, and probes find a dead link as any other fault. */
void links_watch(void);
/* Brings each NIC up to date with its events, RDMA ports too. For the timer alone. */
void links_poll(struct nic_list *list);
void links_unwatch(void);
