/* How an assessed cluster is wired: which rails belong together, and what reaches what. */
#pragma once

#include "tools/check/assessment.h"

/* The peer's rail that this one should reach, by its subnet or else by its name; or -1. */
int counterpart(const struct member *member, int rail, const struct member *peer);

/* Whether a cable joins this rail to one rail of one other node, with no switch between. */
bool is_cable(const struct cluster *cluster, const struct member *member, int rail);
/* Whether such cables join the node to two others or more, as in a triangle or a ring. */
bool is_in_cabled_ring(const struct cluster *cluster, const struct member *member);
/* Whether its subnet has one other rail, on a node that is not among its neighbours. */
bool leads_past_neighbours(const struct cluster *cluster, const struct member *member, int rail);

/*
 * Whether a job could send from this device to that neighbour, on a
 * standby or a detour if need be.
 */
bool device_reaches(const struct member *member, uint32_t device, int hop);
bool device_reaches_any(const struct cluster *cluster, const struct member *member,
			uint32_t device);
