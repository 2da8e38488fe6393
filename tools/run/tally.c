#include "tools/run/tally.h"

#include <string.h>

static unsigned index_of(const struct tally *tally, const char *name)
{
	unsigned index = 0;

	while (index < tally->count && strcmp(tally->rails[index].name, name) != 0)
		index++;
	return index;
}

#define ADD_FIELD(field, metric, type, unit, help) sum->field += slot->counters.field;

static void add_process(void *context, const char *file, const struct state_snapshot *snapshot)
{
	struct tally *tally = context;

	(void)file;
	for (unsigned i = 0; i < snapshot->header.rail_slot_count; i++) {
		const struct state_rail_slot *slot = &snapshot->rail_slots[i];
		const char *name = snapshot->rails[slot->rail].name;
		unsigned index = index_of(tally, name);

		if (index == DEVICE_RAILS_MAX)
			continue;

		struct rail_tally *sum = &tally->rails[index];

		if (index == tally->count) {
			memcpy(sum->name, name, sizeof(sum->name));
			tally->count++;
		}
		sum->paths_down += slot->counters.paths[PATH_DOWN];
		RAIL_METRICS(ADD_FIELD)
	}
}

void tally_take(struct tally *tally, const struct scratch *scratch)
{
	*tally = (struct tally){0};
	scratch_read(scratch, false, add_process, tally);
}

const struct rail_tally *tally_rail(const struct tally *tally, const char *name)
{
	static const struct rail_tally nothing;
	unsigned index = index_of(tally, name);

	return index < tally->count ? &tally->rails[index] : &nothing;
}
