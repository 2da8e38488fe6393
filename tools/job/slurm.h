/* What Slurm's own commands say of a job. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Whether there is a Slurm here, and the id could be one of its own. */
bool slurm_may_know(const char *job_id);
/*
 * The id that its tasks have, for a task of an array (4711_3) or a part of a heterogeneous job
 * (4711+1) as squeue shows them. Any other id is returned as it is.
 */
const char *slurm_own_id(const char *job_id);
/* Its nodes as a host list, while it runs and after; or NULL. The caller frees it. */
char *slurm_nodes_of(const char *job_id);
/* The address of each of these nodes, by its name. */
GHashTable *slurm_addresses(const char *nodes);
