#include "tools/check/profile.h"

#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "plugin/util/parse.h"

static uint32_t read_mtu(const char *path)
{
	FILE *file = fopen(path, "re");
	char line[32] = "";
	int mtu = 0;

	if (!file)
		return 0;
	if (fgets(line, sizeof(line), file))
		integer_parse(text_safe(line, strcspn(line, "\n")).s, 0, INT32_MAX, &mtu);
	fclose(file);
	return (uint32_t)mtu;
}

/* An RDMA device has the MTU of the network interface on the same port, if there is one. */
static uint32_t mtu_of(const char *name)
{
	uint32_t mtu = read_mtu(text_format("/sys/class/net/%s/mtu", name).s);
	glob_t found;

	if (mtu ||
	    glob(text_format("/sys/class/infiniband/%s/device/net/*/mtu", name).s, 0, NULL, &found))
		return mtu;
	mtu = read_mtu(found.gl_pathv[0]);
	globfree(&found);
	return mtu;
}

static bool link_is_down(const struct state_snapshot *state, unsigned rail)
{
	for (unsigned i = 0; i < state->header.rail_slot_count; i++)
		if (state->rail_slots[i].rail == rail &&
		    state->rail_slots[i].condition == CONDITION_LINK_DOWN)
			return true;
	return false;
}

/* A standby is another device's own rail, or else too slow to be one. */
static void take_profile(void *context, const char *file, const struct state_snapshot *state)
{
	const struct state_header *header = &state->header;
	struct profile *profile = context;

	(void)file;
	memcpy(profile->version, header->plugin_version, sizeof(profile->version));
	memcpy(profile->provider, header->provider, sizeof(profile->provider));
	profile->libfabric_version = header->libfabric_version;
	profile->process = header->self.process;
	for (unsigned i = 0; i < header->rail_count && profile->rail_count < NODE_RAILS_MAX; i++) {
		if (state->rails[i].role == ROLE_STANDBY)
			continue;

		struct rail_profile *rail = &profile->rails[profile->rail_count++];
		struct text name = rail_setting_name(state->rails[i].name);

		memcpy(rail->name, state->rails[i].name, sizeof(rail->name));
		rail->device = state->rails[i].device;
		rail->link_mbps = state->rails[i].speed_mbps;
		rail->mtu = mtu_of(name.s);
		rail->link_is_down = link_is_down(state, i);
		rail->is_bridge = !access(text_format("/sys/class/net/%s/bridge", name.s).s, F_OK);
	}
}

void profile_read(struct profile *profile, const struct scratch *scratch)
{
	scratch_read(scratch, false, take_profile, profile);
}

struct path_search {
	const struct order *order;
	int64_t since;
	struct reply *reply;
	bool settled;
};

static const struct wait *wait_for(const struct state_survey *survey, uint64_t process)
{
	for (const struct wait *wait = survey->waits; wait < survey->waits + survey->wait_count;
	     wait++)
		if (wait->peer.process == process && wait->direction == DIRECTION_SEND)
			return wait;
	return NULL;
}

static uint32_t rtt_of(const struct state_survey *survey, uint64_t process,
		       const struct path_note *note)
{
	for (const struct state_path *path = survey->paths;
	     path < survey->paths + survey->path_count; path++)
		if (path->peer.process == process && !strcmp(path->note.rail, note->rail) &&
		    !strcmp(path->note.peer_rail, note->peer_rail))
			return path->rtt < UINT32_MAX ? (uint32_t)path->rtt : UINT32_MAX;
	return 0;
}

static bool carries_traffic(const struct path_note *note)
{
	return note->state == PATH_UP || note->state == PATH_DEGRADED;
}

/* A path in use works although its last probe was late, and one never answered has timed out. */
static enum probe_result verdict_on(const struct path_note *note)
{
	if (carries_traffic(note) && note->result != PROBE_WRONG_INTERFACE)
		return PROBE_OK;
	return note->result == PROBE_NONE ? PROBE_TIMEOUT : note->result;
}

static void take_paths(void *context, const char *file, const struct state_snapshot *state)
{
	const struct state_survey *survey = &state->survey;
	struct path_search *search = context;
	struct reply *reply = search->reply;

	(void)file;
	if (survey->time < search->since)
		return;
	reply->path_count = 0;
	search->settled = true;
	for (unsigned target = 0; target < search->order->target_count; target++) {
		uint64_t process = search->order->targets[target].process;
		const struct wait *wait = wait_for(survey, process);

		search->settled &= wait && wait->path_count;
		for (unsigned i = 0; wait && i < wait->path_count; i++) {
			const struct path_note *note = &wait->paths[i];

			if (note->role == ROLE_STANDBY)
				continue;

			struct path_report *path = &reply->paths[reply->path_count++];

			*path = (struct path_report){
				.target = (uint8_t)target,
				.result = (uint8_t)verdict_on(note),
				.rtt_ns = rtt_of(survey, process, note),
			};
			memcpy(path->rail, note->rail, sizeof(path->rail));
			memcpy(path->peer_rail, note->peer_rail, sizeof(path->peer_rail));
			search->settled &= carries_traffic(note) && path->result == PROBE_OK;
		}
	}
}

bool paths_read(struct reply *reply, const struct scratch *scratch, const struct order *order,
		int64_t since)
{
	struct path_search search = {order, since, reply, false};

	scratch_read(scratch, false, take_paths, &search);
	return search.settled;
}
