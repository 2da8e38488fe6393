/*
 * One attempt to prove that a NIC reaches a GPU. On an iface of its own, the NIC writes a random
 * pattern from the host to the GPU, and from there back to the host, where it is compared.
 */
#pragma once

#include "plugin/topology/reach.h"

struct round_trip {
	const struct nic *nic;
	struct memory_range scratch; /* on the GPU; it is overwritten */
	atomic_bool cancelled;

	enum reach result; /* REACH_PENDING if the attempt has shown nothing */
	struct line why;   /* unless it is proven: the cause and the remedy */
};

/* Waits for the NIC, for about half a second at most. It leaves nothing open. */
void round_trip_run(struct round_trip *trip);
