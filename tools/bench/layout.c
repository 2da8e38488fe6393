/* How the messages of a stream lie in memory. */
#include <sys/param.h>

#include "tools/bench/sweep.h"
#include "tools/run/flow.h"

/* Larger messages take smaller groups and then fewer connections, to keep within these 64 MiB. */
#define IN_FLIGHT_BYTES_MOST (SLOTS_MAX * flow_slot_bytes(1))

struct layout trial_layout(const struct trial *trial, size_t size)
{
	const struct sweep *sweep = trial->sweep;
	size_t windows =
		MAX(IN_FLIGHT_BYTES_MOST / flow_slot_bytes(size) / (size_t)sweep->window, 1);
	struct layout layout = {size, .slot_bytes = flow_slot_bytes(size)};

	layout.connections = (unsigned)MIN(windows, (size_t)sweep->connections);
	layout.group = (unsigned)MIN(windows / layout.connections, (size_t)sweep->group);
	layout.slots = layout.connections * layout.group * (unsigned)sweep->window;
	return layout;
}

size_t trial_window_bytes(const struct trial *trial)
{
	size_t largest = 0;

	for (unsigned i = 0; i < trial->sweep->size_count; i++)
		largest = MAX(largest, trial->sweep->sizes[i]);
	return flow_slot_bytes(largest) * (size_t)trial->sweep->window;
}

size_t trial_buffer_bytes(const struct trial *trial)
{
	size_t most = 0;

	for (unsigned i = 0; i < trial->sweep->size_count; i++) {
		struct layout layout = trial_layout(trial, trial->sweep->sizes[i]);

		most = MAX(most, layout.slots * layout.slot_bytes);
	}
	return most;
}

/* Each size has other contents, so that what an earlier one left behind does not pass. */
void layout_fill(const struct layout *layout, char *memory)
{
	for (unsigned i = 0; i < layout->slots; i++)
		pattern_fill(memory + i * layout->slot_bytes, layout->size, layout->size + i);
}

uint64_t layout_count_wrong(const struct layout *layout, const char *memory)
{
	uint64_t wrong = 0;

	for (unsigned i = 0; i < layout->slots; i++)
		wrong += !pattern_holds(memory + i * layout->slot_bytes, layout->size,
					layout->size + i);
	return wrong;
}
