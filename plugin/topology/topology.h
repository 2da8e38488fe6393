/* Which RDMA NICs belong together, going by where they and the GPUs sit on the PCI tree. */
#pragma once

#include "plugin/transport/nic.h"

enum { GROUP_RAILS_MAX = 8, PCI_ADDRESS_BYTES = sizeof("00000000:00:00.0") };

/* From the machine down: a socket, a root complex and its port, and two for each PCI switch. */
enum { TREE_DEPTH_MAX = 14 };

struct site {
	char gpu[PCI_ADDRESS_BYTES];	/* the one that the NIC serves, or empty */
	uint32_t pci_link_mbps;		/* 0 if unknown */
	uint16_t above[TREE_DEPTH_MAX]; /* numbers for what it lies below, from the top; then 0 */
};

struct placement {
	const struct nic *nic;
	struct site site;
	bool joins;  /* it is in one group with the entry before it */
	bool wanted; /* for topology_want_lacking() alone */
};

/*
 * Takes entries with only `nic` set, fills them in and sorts them. Groups that serve a GPU come
 * first, and then the NICs that stand alone. The order is the PCI tree's, so that like hosts agree
 * whatever they call their NICs. Where the tree cannot be read, each NIC stands alone.
 */
void topology_place(struct placement *list, unsigned count);

/*
 * Takes entries with `nic` set, and `wanted` for those that will be used in any case. Sets it too
 * for each NIC that is down and without which a GPU would lack one. May reorder the list.
 */
void topology_want_lacking(struct placement *list, unsigned count);

/* How many levels of the tree two sites share. It is 0 where the tree lacks either. */
unsigned sites_nearness(const struct site *a, const struct site *b);

/* A NIC with less than half the speed of a neighbour is on another network, as for management. */
static inline bool is_far_slower(const struct nic *nic, const struct nic *neighbour)
{
	return nic->speed_mbps < neighbour->speed_mbps / 2;
}
