#include "common/rail_health.h"

#include <string.h>
#include <sys/param.h>

#include "common/counters.h"

static bool is_own(const struct rail_health *rail)
{
	return rail->rail.role == ROLE_OWN;
}

/* A path that works clears the NIC, whichever device it belongs to. */
static bool nic_works(const struct rail_health *rails, size_t count, const struct rail_health *nic)
{
	for (size_t i = 0; i < count; i++)
		if (rails[i].paths_working && !strcmp(rails[i].rail.name, nic->rail.name))
			return true;
	return false;
}

/* With no own rail at work, a device is `borrowing` unless the plugin knows the peer's fault. */
static bool plugin_blames_peer(const struct rail_health *rails, size_t count,
			       const struct rail_health *rail)
{
	for (size_t i = 0; i < count; i++)
		if (rails[i].rail.device == rail->rail.device && is_own(&rails[i]) &&
		    rails[i].paths_working)
			return false;
	return rail->protection != PROTECTION_NONE;
}

static enum rail_suspicion suspicion_of(const struct rail_health *rails, size_t count,
					const struct rail_health *rail)
{
	if (rail->condition == CONDITION_LINK_DOWN ||
	    (rail->condition == CONDITION_CANNOT_OPEN && is_own(rail)))
		return SUSPICION_CERTAIN;
	/* A standby's path is down at both ends alike, so it is the NIC's owner that judges. */
	if (!is_own(rail) || rail->paths_working)
		return SUSPICION_NONE;
	if (rail->protection == PROTECTION_BORROWING)
		return SUSPICION_BORROWING;
	if (!rail->paths_down || nic_works(rails, count, rail) ||
	    plugin_blames_peer(rails, count, rail))
		return SUSPICION_NONE;
	return SUSPICION_NO_PATH;
}

void rail_health_judge(struct rail_health *rails, size_t count)
{
	for (size_t i = 0; i < count; i++)
		rails[i].suspicion = suspicion_of(rails, count, &rails[i]);
}

/* `no_memory_access` is last in its list, and must not hide a dead link. */
static uint8_t worse_condition(uint8_t a, uint8_t b)
{
	return a == CONDITION_LINK_DOWN || b == CONDITION_LINK_DOWN ? CONDITION_LINK_DOWN
								    : MAX(a, b);
}

static void add_slot(struct rail_health *rails, size_t count, const struct state_rail_slot *slot)
{
	struct rail_health *rail = &rails[slot->rail];
	const uint64_t *paths = slot->counters.paths;

	rail->condition = worse_condition(rail->condition, slot->condition);
	rail->paths_working += gauge_value(paths[PATH_UP]) + gauge_value(paths[PATH_DEGRADED]);
	rail->paths_down += gauge_value(paths[PATH_DOWN]);
	for (size_t i = 0; i < count; i++)
		if (rails[i].rail.device == rail->rail.device)
			rails[i].protection = MAX(rails[i].protection, slot->protection);
}

static void excuse_path(struct rail_health *rails, const struct state_path *path)
{
	if (path->note.state == PATH_DOWN && path->note.peer_link_down &&
	    rails[path->rail].paths_down)
		rails[path->rail].paths_down--;
}

void rail_health_read(const struct state_snapshot *snapshot, struct rail_health rails[STATE_RAILS])
{
	size_t count = snapshot->header.rail_count;

	for (size_t i = 0; i < count; i++)
		rails[i] = (struct rail_health){.rail = snapshot->rails[i]};
	for (uint32_t i = 0; i < snapshot->header.rail_slot_count; i++)
		if (snapshot->rail_slots[i].in_use)
			add_slot(rails, count, &snapshot->rail_slots[i]);
	for (uint32_t i = 0; i < snapshot->survey.path_count; i++)
		excuse_path(rails, &snapshot->survey.paths[i]);
	rail_health_judge(rails, count);
}

bool rail_leads_device(const struct rail_health *rails, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (rails[i].rail.device == rails[index].rail.device && is_own(&rails[i]))
			return false;
	return is_own(&rails[index]);
}
