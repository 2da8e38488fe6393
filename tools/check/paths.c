#include "tools/check/paths.h"

struct path_search {
	const struct profile *profile;
	const struct order *order;
	int64_t since;
	struct reply *reply;
	bool settled;
};

/* A wait does not name its device, but its first path is that of one of the device's own rails. */
static bool is_from_device(const struct wait *wait, const struct profile *profile, int device)
{
	int rail = wait->path_count ? rail_named(profile, wait->paths[0].rail) : -1;

	return rail >= 0 && profile->rails[rail].device == (uint32_t)device;
}

static const struct wait *wait_for(const struct state_survey *survey, const struct profile *profile,
				   const struct target *target)
{
	for (const struct wait *wait = survey->waits; wait < survey->waits + survey->wait_count;
	     wait++)
		if (wait->peer.process == target->process && wait->direction == DIRECTION_SEND &&
		    is_from_device(wait, profile, target->device))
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

/* Nothing is to be hoped for from a rail that has no link. */
static bool is_settled(const struct profile *profile, const struct path_report *path)
{
	int rail = rail_named(profile, path->rail);

	return (path->in_use && path->result == PROBE_OK) ||
	       (rail >= 0 && profile->rails[rail].link_is_down);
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
		const struct wait *wait =
			wait_for(survey, search->profile, &search->order->targets[target]);

		search->settled &= wait != NULL;
		for (unsigned i = 0; wait && i < wait->path_count; i++) {
			const struct path_note *note = &wait->paths[i];
			struct path_report *path = &reply->paths[reply->path_count++];

			*path = (struct path_report){
				.target = (uint8_t)target,
				.result = (uint8_t)verdict_on(note),
				.role = note->role,
				.in_use = carries_traffic(note),
				.rtt_ns = rtt_of(survey, process, note),
			};
			memcpy(path->rail, note->rail, sizeof(path->rail));
			memcpy(path->peer_rail, note->peer_rail, sizeof(path->peer_rail));
			search->settled &= is_settled(search->profile, path);
		}
	}
}

bool paths_read(struct reply *reply, const struct scratch *scratch, const struct profile *profile,
		const struct order *order, int64_t since)
{
	struct path_search search = {profile, order, since, reply, false};

	scratch_read(scratch, false, take_paths, &search);
	return search.settled;
}
