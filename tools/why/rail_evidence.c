#include "tools/why/rail_evidence.h"

#include "tools/trace/words.h"

static unsigned hash_path(const void *data)
{
	const struct seen_path *path = data;

	return g_int64_hash(&path->peer) + g_str_hash(path->note.rail);
}

static int same_path(const void *a, const void *b)
{
	const struct seen_path *first = a, *second = b;

	return first->peer == second->peer && is_same_path(&first->note, &second->note);
}

void rail_evidence_init(struct rail_evidence *evidence)
{
	*evidence = (struct rail_evidence){
		.paths = g_hash_table_new_full(hash_path, same_path, g_free, NULL),
		.devices = g_array_new(false, false, sizeof(struct seen_device)),
		.rails = g_array_new(false, false, sizeof(struct rail_health)),
		.nic_notes = g_array_new(false, false, sizeof(struct nic_note)),
	};
}

void rail_evidence_release(struct rail_evidence *evidence)
{
	g_hash_table_destroy(evidence->paths);
	g_array_unref(evidence->devices);
	g_array_unref(evidence->rails);
	g_array_unref(evidence->nic_notes);
}

/* At one time, several workers may have the same path. The worst state counts then. */
static void add_path(struct rail_evidence *evidence, struct seen_path path)
{
	struct seen_path *known = g_hash_table_lookup(evidence->paths, &path);

	if (!known)
		g_hash_table_add(evidence->paths, g_memdup2(&path, sizeof(path)));
	else if (path.time > known->time ||
		 (path.time == known->time && path.note.state > known->note.state))
		*known = path;
}

static void add_device(struct rail_evidence *evidence, struct seen_device device,
		       const char rail[RAIL_NAME_BYTES])
{
	/* One worker that has lost its last connection says nothing about the others. */
	if (device.protection == PROTECTION_NONE)
		return;
	memcpy(device.rail, rail, sizeof(device.rail));
	array_for_each (struct seen_device, known, evidence->devices) {
		if (known->device != device.device)
			continue;
		if (device.time >= known->time)
			*known = device;
		return;
	}
	g_array_append_val(evidence->devices, device);
}

void rail_evidence_add_event(struct rail_evidence *evidence, int64_t time,
			     const struct event *event)
{
	if (event->kind == EVENT_PROBE_RESULT || event->kind == EVENT_PATH_STATE)
		add_path(evidence, (struct seen_path){event->peer.process, event->path, time});
	else if (event->kind == EVENT_DEVICE_STATE)
		add_device(evidence,
			   (struct seen_device){event->device, .protection = event->to, time},
			   event->path.rail);
}

/* A path's events name no device, so a trace's rails all count as one device's. NULL if full. */
static struct rail_health *rail_named(GArray *rails, const char name[RAIL_NAME_BYTES], uint8_t role)
{
	struct rail_health fresh = {.rail.role = role};

	array_for_each (struct rail_health, rail, rails)
		if (rail->rail.role == role && !strcmp(rail->rail.name, name))
			return rail;
	if (rails->len == STATE_RAILS)
		return NULL;
	memcpy(fresh.rail.name, name, sizeof(fresh.rail.name));
	g_array_append_val(rails, fresh);
	return &g_array_index(rails, struct rail_health, rails->len - 1);
}

static void count_path(void *path, void *same, void *rails)
{
	const struct path_note *note = &((struct seen_path *)path)->note;
	struct rail_health *rail = rail_named(rails, note->rail, note->role);

	(void)same;
	if (!rail)
		return;
	rail->paths_working += note->state == PATH_UP || note->state == PATH_DEGRADED;
	rail->paths_down += note->state == PATH_DOWN && !note->peer_link_down;
}

void rail_evidence_end_trace(struct rail_evidence *evidence)
{
	GArray *rails = g_array_set_size(evidence->rails, 0);

	g_hash_table_foreach(evidence->paths, count_path, rails);
	array_for_each (struct seen_device, device, evidence->devices) {
		struct rail_health *rail = rail_named(rails, device->rail, ROLE_OWN);

		if (rail)
			rail->protection = device->protection;
	}
	rail_health_judge((struct rail_health *)rails->data, rails->len);
}

void rail_evidence_take_snapshot(struct rail_evidence *evidence,
				 const struct state_snapshot *snapshot)
{
	const struct state_survey *survey = &snapshot->survey;
	struct rail_health rails[STATE_RAILS];

	rail_evidence_release(evidence);
	rail_evidence_init(evidence);
	g_array_append_vals(evidence->nic_notes, snapshot->nic_notes, snapshot->nic_note_count);
	if (!snapshot->header.live_comms)
		return;
	rail_health_read(snapshot, rails);
	g_array_append_vals(evidence->rails, rails, snapshot->header.rail_count);
	for (uint32_t i = 0; i < snapshot->header.rail_count; i++)
		if (rail_leads_device(rails, i))
			add_device(evidence,
				   (struct seen_device){rails[i].rail.device,
							.protection = rails[i].protection,
							survey->time},
				   rails[i].rail.name);
	/* Most paths are those of healthy standbys, which tell nothing. */
	for (const struct state_path *it = survey->paths; it < survey->paths + survey->path_count;
	     it++)
		if (it->note.role == ROLE_OWN || it->note.state != PATH_UP)
			add_path(evidence,
				 (struct seen_path){it->peer.process, it->note, survey->time});
}

static bool all_are_dead(const GArray *rails, unsigned device)
{
	array_for_each (struct rail_health, rail, rails)
		if (rail->rail.device == device && rail->suspicion != SUSPICION_CERTAIN)
			return false;
	return true;
}

bool has_dead_device(const struct rail_evidence *evidence)
{
	array_for_each (struct rail_health, rail, evidence->rails)
		if (all_are_dead(evidence->rails, rail->rail.device))
			return true;
	return false;
}
