#include "tools/why/intake.h"

#include "common/attempts.h"
#include "common/pack.h"

static void take_activity(struct process *process, const struct state_snapshot *snapshot)
{
	const struct state_activity *activity = &snapshot->activity;
	struct seen_activity *seen = &process->activity;

	seen_activity_release(seen);
	*seen = (struct seen_activity){
		.time = snapshot->survey.time,
		.second = activity->second,
		.seconds = activity->seconds,
		.rail_count = activity->rail_count,
		.comm_count = activity->comm_count,
		.collectives_count = activity->collectives_count,
		.rails = g_new(struct seen_rail, activity->rail_count),
		.comms =
			g_memdup2(activity->comms, activity->comm_count * sizeof(*activity->comms)),
		.collectives =
			g_memdup2(activity->collectives,
				  activity->collectives_count * sizeof(*activity->collectives)),
	};
	for (uint32_t i = 0; i < activity->rail_count; i++)
		seen->rails[i] = (struct seen_rail){snapshot->rails[activity->rails[i].rail],
						    activity->rails[i]};
}

static void take_life(struct process *process, const struct state_snapshot *snapshot)
{
	static const enum presence presences[] = {
		[LIVENESS_RUNNING] = PRESENCE_RUNNING,
		[LIVENESS_STOPPED] = PRESENCE_STOPPED,
		[LIVENESS_EXITED] = PRESENCE_EXITED,
		[LIVENESS_KILLED] = PRESENCE_KILLED,
	};
	const struct state_header *header = &snapshot->header;

	/* A copy that is no later than the original tells less. */
	if (snapshot->in_place || !process->in_place || header->heartbeat > process->heartbeat) {
		process->presence = presences[snapshot->liveness];
		process->in_place = snapshot->in_place;
	}
	process->was_stopped |= snapshot->was_stopped;
	process->quiet_for = MAX(snapshot->read_at - header->heartbeat, 0);
	process->started = header->started;
	process->heartbeat = header->heartbeat;
	if (snapshot->was_stopped &&
	    header->heartbeat - header->thawed_at < header->thawed_at - header->frozen_at)
		process->heartbeat = header->frozen_at;
	process->exit_status = header->exit_status - 1;
	process->has_comms = state_has_comms(header);
}

static void take_header(struct process *process, const struct state_snapshot *snapshot)
{
	const struct state_header *header = &snapshot->header;

	take_life(process, snapshot);
	take_activity(process, snapshot);
	rail_evidence_take_snapshot(&process->rails, snapshot);
	if (process->comm_ids)
		g_array_unref(process->comm_ids);
	process->comm_ids = comm_ids_of(snapshot);
	process->waits_missed = false;
	process->has_state_file = true;
	process->waits_omitted = snapshot->survey.waits_omitted;
	process->stuck_after = header->stuck_after;
	process->handle_error_time = header->handle_error_time;
	process->handle_error = g_intern_string(TEXT_FIELD(header->handle_error).s);
	process->provider = g_intern_string(TEXT_FIELD(header->provider).s);
	g_strlcpy(process->user, header->user, sizeof(process->user));
	g_strlcpy(process->version, header->plugin_version, sizeof(process->version));
	for (uint32_t i = 0; i < header->comm_slot_count && i < STATE_NAMED_COMMS; i++)
		process->comm_size = MAX(process->comm_size, snapshot->comm_slots[i].size);
	for (uint32_t i = 0; i < snapshot->activity.collectives_count; i++)
		process->comm_size =
			MAX(process->comm_size, snapshot->activity.collectives[i].size);
	if (!header->provider[0])
		g_strlcpy(process->init_error, header->init_error, sizeof(process->init_error));
}

static void take_provider_errors(struct evidence *evidence, const struct state_header *header)
{
	for (unsigned i = 0; i < STATE_PROVIDER_ERRORS; i++) {
		const struct state_provider_error *entry = &header->provider_errors[i];

		if (entry->number)
			rail_errors_add(evidence->rail_errors,
					&(struct rail_error){header->self, entry->first_time,
							     entry->last_time, entry->report});
	}
}

/* Goes through one file's history in the order of time. */
struct replay {
	struct evidence *evidence;
	struct process *process;
	const struct state_event *next, *end;
};

static void replay_until(struct replay *replay, int64_t time)
{
	for (; replay->next < replay->end && replay->next->time <= time; replay->next++)
		evidence_add_event(replay->evidence, replay->process, replay->next->time,
				   &replay->next->event);
}

static void replay_survey(struct replay *replay, const struct state_survey *survey)
{
	replay_until(replay, survey->time);
	for (uint32_t i = 0; i < survey->path_count; i++)
		evidence_add_path(replay->evidence, replay->process, survey->time,
				  &survey->paths[i].peer, &survey->paths[i].note);
	for (uint32_t i = 0; i < survey->wait_count; i++)
		evidence_add_wait(replay->evidence, replay->process, survey->time,
				  &survey->waits[i]);
	replay_until(replay, INT64_MAX);
}

/* Returns whether any of them was stuck. A younger wait counts too, if the job gave up on it. */
static bool replay_abort(struct replay *replay, const struct state_abort *abort)
{
	bool stuck = false;

	for (const struct wait *wait = abort->waits; wait < abort->waits + abort->wait_count;
	     wait++)
		stuck |= wait->stuck && !wait->failure;
	if (!stuck && !abort->given_up)
		return false;
	replay_until(replay, abort->time);
	for (const struct wait *wait = abort->waits; wait < abort->waits + abort->wait_count;
	     wait++) {
		for (unsigned i = 0; i < wait->path_count; i++)
			evidence_add_path(replay->evidence, replay->process, abort->time,
					  &wait->peer, &wait->paths[i]);
		evidence_keep_wait(replay->evidence, replay->process, abort->time, wait, !stuck);
	}
	return stuck;
}

/* A short silence that ended in the loss of the peer was its death. A longer one was a freeze. */
static void replay_deaths(struct replay *replay, const struct state_abort *abort)
{
	for (uint32_t i = 0; i < abort->wait_count; i++)
		if (abort->waits[i].peer_silence > REFUSED_WITHIN_NS)
			return;
	for (const struct state_event *it = replay->next; it < replay->end; it++)
		if (it->event.kind == EVENT_CONN_STAGE && it->event.to == STAGE_FAILED &&
		    it->event.failure == FAILURE_PEER_LOST &&
		    it->time - abort->time < WAIT_REPEATS_WITHIN_NS)
			evidence_add_event(replay->evidence, replay->process, it->time, &it->event);
}

/*
 * After a hang, its other failures are those of the job's end. It may have found
 * something new to wait for.
 */
static void replay_aftermath(struct replay *replay, const struct state_survey *survey)
{
	for (const struct wait *wait = survey->waits; wait < survey->waits + survey->wait_count;
	     wait++)
		if (replay->process->presence == PRESENCE_RUNNING && !wait->failure &&
		    wait->reason != WAIT_CALLER_NOT_POLLING && !wait_is_forsaken(wait))
			evidence_add_wait(replay->evidence, replay->process, survey->time, wait);
}

struct process *take_snapshot(struct evidence *evidence, const struct state_snapshot *snapshot)
{
	const struct state_header *header = &snapshot->header;
	const struct state_abort *abort = &snapshot->abort;
	int64_t last_seen = last_life(header);
	struct process *process =
		evidence_speaker(evidence, &header->self, header->job_id, last_seen);
	struct replay replay = {evidence, process, snapshot->events,
				snapshot->events + snapshot->event_count};

	evidence->state_files += !process->has_state_file;
	if (last_seen == process->last_seen || (!process->has_state_file && snapshot->in_place))
		take_header(process, snapshot);
	take_provider_errors(evidence, header);
	if (abort->time && abort->resumed)
		process->recovered_from = abort->time;
	if (abort->time && !abort->resumed && replay_abort(&replay, abort)) {
		replay_deaths(&replay, abort);
		replay_aftermath(&replay, &snapshot->survey);
	} else {
		replay_survey(&replay, &snapshot->survey);
	}
	return process;
}
