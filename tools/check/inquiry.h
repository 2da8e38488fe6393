/* The parts of the inquiry into an assessed cluster. Each adds its findings. */
#pragma once

#include "tools/check/findings.h"
#include "tools/check/wiring.h"

void find_absent_nodes(struct findings *findings);				 /* absence.c */
void find_odd_nodes(struct findings *findings);					 /* oddities.c */
void find_dead_rails(struct findings *findings, const struct member *member);	 /* reach.c */
void find_broken_routes(struct findings *findings, const struct member *member); /* reach.c */
void find_dead_standbys(struct findings *findings, const struct member *member); /* standbys.c */
void find_gpu_faults(struct findings *findings, const struct member *member);	 /* gpu_faults.c */
void find_shortfalls(struct findings *findings, const struct member *member);	 /* shortfalls.c */

/* After the others: the devices that a job could not connect, where nothing fatal explains it. */
void find_cut_pairs(struct findings *findings); /* reach.c */

/* Whether the rail reaches nobody only because of what is wrong with every neighbour. */
bool is_stranded(const struct cluster *cluster, const struct member *member, int rail);
