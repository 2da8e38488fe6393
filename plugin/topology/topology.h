/* Which RDMA NICs belong together, going by where they and the GPUs sit on the PCI tree. */
#pragma once

#include "plugin/transport/nic.h"

enum { GROUP_RAILS_MAX = 8, PCI_ADDRESS_BYTES = sizeof("00000000:00:00.0") };

struct site {
	char gpu[PCI_ADDRESS_BYTES]; /* the one that the NIC serves, or empty */
	uint32_t pci_link_mbps;	     /* 0 if unknown */
};

struct placement {
	const struct nic *nic;
	struct site site;
	bool joins; /* it is in one group with the entry before it */
};

/*
 * Takes entries with only `nic` set, fills them in and sorts them. Groups that serve a GPU come
 * first, and then the NICs that stand alone. The order is the PCI tree's, so that like hosts agree
 * whatever they call their NICs. Where the tree cannot be read, each NIC stands alone.
 */
void topology_place(struct placement *list, unsigned count);
