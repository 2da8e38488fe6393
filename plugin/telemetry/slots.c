#include "plugin/telemetry/slots.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/telemetry/state.h"
#include "plugin/util/clock.h"
#include "plugin/util/log.h"

/* An ended communicator keeps its slot long enough for its last counts to be scraped. */
#define COMM_KEPT (300 * NS_PER_S)

static pthread_mutex_t slots_lock = PTHREAD_MUTEX_INITIALIZER;

/* An entry is complete before a reader can see it counted. */
static void count_entry(uint32_t *count)
{
	__atomic_store_n(count, *count + 1, __ATOMIC_RELEASE);
}

static void *unpublished_slot(size_t size)
{
	void *slot = aligned_alloc(64, size);

	return slot ? memset(slot, 0, size) : NULL;
}

static void free_if_unpublished(void *slot)
{
	if ((uintptr_t)slot - (uintptr_t)state >= sizeof(*state))
		free(slot);
}

/* STATE_RAILS if the table is full. */
static uint32_t find_rail(const struct state_rail *rail)
{
	uint32_t i = 0;

	for (; i < state->header.rail_count; i++) {
		if (state->rails[i].device == rail->device &&
		    strcmp(state->rails[i].name, rail->name) == 0)
			return i;
	}
	if (i < STATE_RAILS) {
		state->rails[i] = *rail;
		count_entry(&state->header.rail_count);
	}
	return i;
}

static struct state_rail_slot *find_rail_slot(uint32_t rail)
{
	uint32_t i = 0;

	for (; i < state->header.rail_slot_count; i++) {
		if (state->rail_slots[i].rail == rail && !state->rail_slots[i].in_use)
			return &state->rail_slots[i];
	}
	if (rail == STATE_RAILS || i == STATE_RAIL_SLOTS ||
	    !state_reserve(&state->rail_slots[i], sizeof(state->rail_slots[i])))
		return unpublished_slot(sizeof(struct state_rail_slot));
	state->rail_slots[i].rail = rail;
	count_entry(&state->header.rail_slot_count);
	return &state->rail_slots[i];
}

struct state_rail_slot *slots_claim_rail(const struct state_rail *wanted)
{
	pthread_mutex_lock(&slots_lock);

	uint32_t rail = find_rail(wanted);
	struct state_rail_slot *slot = find_rail_slot(rail);

	if (slot) {
		slot->rail = rail;
		slot->in_use = 1;
	}
	pthread_mutex_unlock(&slots_lock);
	return slot;
}

void slots_release_rail(struct state_rail_slot *slot)
{
	pthread_mutex_lock(&slots_lock);
	slot->in_use = slot->condition = slot->protection = 0;
	pthread_mutex_unlock(&slots_lock);
	free_if_unpublished(slot);
}

static struct state_comm_slot *add_comm_slot(uint64_t id)
{
	struct state_comm_slot *slot = &state->comm_slots[state->header.comm_slot_count];

	if (!state_reserve(slot, sizeof(*slot)))
		return unpublished_slot(sizeof(*slot));
	*slot = (struct state_comm_slot){.generation = 2, .id = id, .rank = RANK_UNKNOWN};
	count_entry(&state->header.comm_slot_count);
	return slot;
}

static struct state_comm_slot *reset_comm_slot(struct state_comm_slot *slot, uint64_t id)
{
	uint64_t generation = slot->generation;

	__atomic_store_n(&slot->generation, generation + 1, __ATOMIC_SEQ_CST);
	*slot = (struct state_comm_slot){
		.generation = generation + 1, .id = id, .rank = RANK_UNKNOWN};
	__atomic_store_n(&slot->generation, generation + 2, __ATOMIC_RELEASE);
	return slot;
}

/* Slots with one id are exposed as their sum, which would fall if one of them were reset. */
static bool may_reset(const struct state_comm_slot *slot)
{
	unsigned sharing = 0;

	if (!slot->ended || clock_wall() - slot->ended < COMM_KEPT)
		return false;
	for (uint32_t i = 0; i < STATE_NAMED_COMMS; i++)
		sharing += state->comm_slots[i].id == slot->id;
	return sharing == 1;
}

static struct state_comm_slot *find_comm_slot(uint64_t id)
{
	struct state_comm_slot *slots = state->comm_slots;
	uint32_t count = state->header.comm_slot_count;

	for (uint32_t i = 0; i < count && i < STATE_NAMED_COMMS; i++) {
		if (slots[i].ended && slots[i].id == id)
			return &slots[i];
	}
	if (count < STATE_NAMED_COMMS)
		return add_comm_slot(id);
	for (uint32_t i = 0; i < count; i++) {
		if (i < STATE_NAMED_COMMS && may_reset(&slots[i]))
			return reset_comm_slot(&slots[i], id);
		if (i >= STATE_NAMED_COMMS && slots[i].ended)
			return &slots[i];
	}
	return count < STATE_COMM_SLOTS ? add_comm_slot(id) : unpublished_slot(sizeof(*slots));
}

struct state_comm_slot *slots_claim_comm(uint64_t id)
{
	pthread_mutex_lock(&slots_lock);

	struct state_comm_slot *slot = find_comm_slot(id);

	if (slot)
		slot->ended = 0;
	pthread_mutex_unlock(&slots_lock);
	return slot;
}

void slots_release_comm(struct state_comm_slot *slot)
{
	pthread_mutex_lock(&slots_lock);
	slot->ended = clock_wall();
	pthread_mutex_unlock(&slots_lock);
	free_if_unpublished(slot);
}

void slots_disown(void)
{
	slots_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

void slots_name_comm(uint64_t id, const char *name, int rank, int size)
{
	pthread_mutex_lock(&slots_lock);
	for (uint32_t i = 0; i < state->header.comm_slot_count && i < STATE_NAMED_COMMS; i++) {
		struct state_comm_slot *slot = &state->comm_slots[i];

		if (slot->id != id || slot->ended || slot->rank != RANK_UNKNOWN)
			continue;
		strncpy(slot->name, name ? name : "", sizeof(slot->name) - 1);
		slot->size = size;
		slot->rank = rank;
		break;
	}
	pthread_mutex_unlock(&slots_lock);
}
