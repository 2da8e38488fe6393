#include "tools/demo/standbys.h"

#include <stdio.h>

#include "tools/trace/devices.h"

static void add_use(void *context, const char *file, const struct state_snapshot *state)
{
	struct standby_use *use = context;

	(void)file;
	for (unsigned i = 0; i < state->header.rail_slot_count; i++) {
		const struct state_rail_slot *slot = &state->rail_slots[i];

		if (state->rails[slot->rail].role == ROLE_STANDBY)
			use->received_bytes += slot->counters.received_bytes;
		use->borrowing |= slot->protection == PROTECTION_BORROWING;
	}
}

struct standby_use standby_use(const struct scratch *scratch)
{
	struct standby_use use = {0};

	scratch_read(scratch, false, add_use, &use);
	return use;
}

static void add_changes(void *devices, const char *file, const struct state_snapshot *state)
{
	(void)file;
	for (const struct state_event *entry = state->events;
	     entry < state->events + state->event_count; entry++)
		if (entry->event.kind == EVENT_DEVICE_STATE)
			devices_add(devices, &state->header.self, entry->time, &entry->event);
}

static bool has_borrowed(const struct device_history *history)
{
	for (unsigned i = 0; i < history->count; i++)
		if (history->changes[i].protection == PROTECTION_BORROWING)
			return true;
	return false;
}

void print_borrowers(const struct scratch *scratch)
{
	GHashTable *devices = devices_new();

	scratch_read(scratch, true, add_changes, devices);

	GPtrArray *sorted = devices_in_order(devices);

	printf("\nDevices that ran on standbys, and the time spent in each state\n");
	for (unsigned i = 0; i < sorted->len; i++)
		if (has_borrowed(sorted->pdata[i]))
			device_history_print(sorted->pdata[i]);
	g_ptr_array_unref(sorted);
	g_hash_table_destroy(devices);
}
