#include "common/tame.h"

#include <sys/param.h>

#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

static void clamp_time(int64_t *time)
{
	*time = bounded_time(*time);
}

static void tame_note(struct path_note *note)
{
	TERMINATE(note->rail);
	TERMINATE(note->peer_rail);
}

static void tame_provider_error(struct state_provider_error *entry)
{
	if (entry->number != entry->number_again)
		entry->number = 0;
	clamp_time(&entry->first_time);
	clamp_time(&entry->last_time);
	TERMINATE(entry->report.rail);
	TERMINATE(entry->report.operation);
	TERMINATE(entry->report.error_text);
	TERMINATE(entry->report.vendor_text);
}

static void tame_header(struct state_header *header)
{
	TERMINATE(header->self.host);
	TERMINATE(header->job_id);
	TERMINATE(header->user);
	TERMINATE(header->plugin_version);
	TERMINATE(header->provider);
	TERMINATE(header->init_error);
	clamp_time(&header->started);
	clamp_time(&header->heartbeat);
	clamp_time(&header->exited);
	clamp_time(&header->frozen_at);
	clamp_time(&header->thawed_at);
	clamp_time(&header->stuck_after);
	clamp_time(&header->handle_error_time);
	TERMINATE(header->handle_error);
	header->exit_status = MIN(MAX(header->exit_status, 0), UINT8_MAX + 1);
	for (unsigned i = 0; i < STATE_PROVIDER_ERRORS; i++)
		tame_provider_error(&header->provider_errors[i]);
}

static bool tame_tables(struct state_snapshot *snapshot)
{
	const struct state_header *header = &snapshot->header;

	for (uint32_t i = 0; i < header->rail_count; i++)
		TERMINATE(snapshot->rails[i].name);
	for (uint32_t i = 0; i < header->rail_slot_count; i++)
		if (snapshot->rail_slots[i].rail >= header->rail_count)
			return false;
	for (uint32_t i = 0; i < header->comm_slot_count; i++) {
		TERMINATE(snapshot->comm_slots[i].name);
		clamp_time(&snapshot->comm_slots[i].ended);
	}
	return true;
}

static bool tame_waits(struct wait *waits, uint32_t count)
{
	for (struct wait *wait = waits; wait < waits + count; wait++) {
		if (wait->path_count > DEVICE_RAILS_MAX)
			return false;
		TERMINATE(wait->peer.host);
		clamp_time(&wait->age);
		clamp_time(&wait->peer_silence);
		clamp_time(&wait->caller_idle);
		for (unsigned i = 0; i < wait->path_count; i++)
			tame_note(&wait->paths[i]);
	}
	return true;
}

static bool tame_survey(struct state_survey *survey, uint32_t rail_count)
{
	clamp_time(&survey->time);
	for (uint32_t i = 0; i < survey->path_count; i++) {
		struct state_path *path = &survey->paths[i];

		if (path->rail >= rail_count)
			return false;
		TERMINATE(path->peer.host);
		tame_note(&path->note);
		clamp_time(&path->age);
		clamp_time(&path->rtt);
	}
	return tame_waits(survey->waits, survey->wait_count);
}

static bool tame_activity(struct state_activity *activity, uint32_t rail_count)
{
	activity->second = bounded_time(activity->second) % (INT64_MAX / 2 / NS_PER_S);
	activity->seconds = MIN(activity->seconds, PACE_SECONDS);
	for (uint32_t i = 0; i < activity->rail_count; i++) {
		if (activity->rails[i].rail >= rail_count)
			return false;
		TERMINATE(activity->rails[i].peer_host);
		TERMINATE(activity->rails[i].peer_rail);
	}
	for (uint32_t i = 0; i < activity->collectives_count; i++) {
		struct comm_collectives *record = &activity->collectives[i];

		if (record->latest_count > COLLECTIVES_KEPT)
			return false;
		TERMINATE(record->name);
		clamp_time(&record->stalled);
		for (unsigned j = 0; j < record->latest_count; j++) {
			clamp_time(&record->latest[j].age);
			record->latest[j].numbered &=
				record->latest[j].operation < NUMBERED_OPERATIONS;
		}
	}
	return true;
}

static void tame_event(struct state_event *entry)
{
	clamp_time(&entry->time);
	clamp_time(&entry->event.duration);
	TERMINATE(entry->event.peer.host);
	tame_note(&entry->event.path);
}

bool snapshot_tame(struct state_snapshot *snapshot)
{
	uint32_t rail_count = snapshot->header.rail_count;

	clamp_time(&snapshot->read_at);
	clamp_time(&snapshot->abort.time);
	tame_header(&snapshot->header);
	for (uint32_t i = 0; i < snapshot->event_count; i++)
		tame_event(&snapshot->events[i]);
	snapshot->nic_note_count = nic_notes_tame(snapshot->nic_notes, snapshot->nic_note_count);
	return tame_tables(snapshot) && tame_survey(&snapshot->survey, rail_count) &&
	       tame_waits(snapshot->abort.waits, snapshot->abort.wait_count) &&
	       tame_activity(&snapshot->activity, rail_count);
}
