/*
 * Hands out the state file's counter slots. A slot's writer holds a worker's
 * lock, so counting is a plain addition. The holder returns its gauges to zero before it lets go.
 * When the file is full, slots come from the heap and are not published.
 */
#pragma once

#include "state_file.h"

/* Each returns NULL only for want of memory. */
struct state_rail_slot *slots_claim_rail(const struct state_rail *rail);
struct state_comm_slot *slots_claim_comm(uint64_t id);

void slots_release_rail(struct state_rail_slot *slot);
void slots_release_comm(struct state_comm_slot *slot);

/* In the child of a fork. */
void slots_disown(void);

/* What NCCL's profiler hook tells of a communicator, which it does after the plugin's init. */
void slots_name_comm(uint64_t id, const char *name, int rank, int size);

static inline void histogram_add(struct histogram *histogram, uint64_t first, uint64_t value)
{
	histogram->buckets[histogram_bucket(first, value)]++;
	histogram->sum += value;
}
