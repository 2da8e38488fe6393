#include "tools/check/profile.h"

#include "plugin/util/environment.h"
#include "plugin/util/parse.h"
#include "tools/check/interface.h"

static bool link_is_down(const struct state_snapshot *state, unsigned rail)
{
	for (unsigned i = 0; i < state->header.rail_slot_count; i++)
		if (state->rail_slots[i].rail == rail &&
		    state->rail_slots[i].condition == CONDITION_LINK_DOWN)
			return true;
	return false;
}

static void add_rail(struct profile *profile, const struct state_snapshot *state, unsigned index)
{
	const struct state_rail *from = &state->rails[index];

	if (profile->rail_count == NODE_RAILS_MAX)
		return;

	struct rail_profile *rail = &profile->rails[profile->rail_count++];

	memcpy(rail->name, from->name, sizeof(rail->name));
	rail->device = from->device;
	rail->link_mbps = from->speed_mbps;
	rail->link_is_down = link_is_down(state, index);
	interface_describe(rail);
}

static void add_standby(struct profile *profile, const struct state_rail *from)
{
	if (profile->standby_count == NODE_STANDBYS_MAX)
		return;

	struct standby_profile *standby = &profile->standbys[profile->standby_count++];

	memcpy(standby->name, from->name, sizeof(standby->name));
	standby->device = from->device;
}

static void take_profile(void *context, const char *file, const struct state_snapshot *state)
{
	const struct state_header *header = &state->header;
	struct profile *profile = context;

	(void)file;
	memcpy(profile->version, header->plugin_version, sizeof(profile->version));
	memcpy(profile->provider, header->provider, sizeof(profile->provider));
	profile->libfabric_version = header->libfabric_version;
	profile->process = header->self.process;
	for (unsigned i = 0; i < header->rail_count; i++) {
		if (state->rails[i].role == ROLE_STANDBY)
			add_standby(profile, &state->rails[i]);
		else
			add_rail(profile, state, i);
	}
}

void profile_read(struct profile *profile, const struct scratch *scratch)
{
	struct line named = environment_text("RAILSCOPE_RAILS");

	profile->rails_are_named = *unquote(named.s) != '\0';
	scratch_read(scratch, false, take_profile, profile);
}

struct record_search {
	const struct profile *profile;
	struct rail_record *records;
};

/* The plugin has had each rail under several devices by now. */
static void take_records(void *context, const char *file, const struct state_snapshot *state)
{
	const struct record_search *search = context;

	(void)file;
	for (unsigned i = 0; i < state->header.rail_slot_count; i++) {
		const struct state_rail_slot *slot = &state->rail_slots[i];
		int rail = rail_named(search->profile, state->rails[slot->rail].name);

		if (rail >= 0 && slot->in_use && slot->condition == CONDITION_LINK_DOWN)
			search->records[rail].link_is_down = true;
	}
}

void records_read(struct rail_record *records, const struct profile *profile,
		  const struct scratch *scratch)
{
	scratch_read(scratch, false, take_records, &(struct record_search){profile, records});
}
