#include "plugin/topology/down.h"

#include <stdlib.h>

#include "plugin/util/name_filter.h"
#include "plugin/util/settings.h"

static bool is_verbs(const struct nic *nic)
{
	return nic->provider->back_end == BACK_END_VERBS;
}

static bool passes_filter(const struct nic *nic)
{
	return is_verbs(nic) &&
	       name_filter_passes_port(getenv("NCCL_IB_HCA"), nic->name, nic->port);
}

/* A prefix such as `mlx5` covers uncabled ports too, and so does a two-port device's name. */
static bool is_named_exactly(const struct nic *nic)
{
	const char *filter = getenv("NCCL_IB_HCA");

	if (strchr(nic->name, ':') && name_filter_names(filter, nic->name, UINT8_MAX))
		return false;
	return name_filter_names(filter, nic->name, nic->port);
}

/* A device with nothing to borrow would fail the job, which without it runs on the other NICs. */
static bool could_borrow(const struct catalog *catalog, const struct nic *down)
{
	for_each_nic (nic, catalog) {
		if (!nic->down && passes_filter(nic) && nic->roce == down->roce)
			return settings.standby;
	}
	return false;
}

/* `kept` has an entry for each of `found`. */
static bool choose_kept(const struct catalog *catalog, bool *kept)
{
	struct placement *list = calloc(catalog->found.count, sizeof(*list));
	unsigned count = 0;

	if (!list)
		return false;
	for_each_nic (nic, catalog) {
		bool usable = passes_filter(nic) && (!nic->down || could_borrow(catalog, nic));

		kept[nic - catalog->found.nics] = !is_verbs(nic) || !nic->down;
		if (usable)
			list[count++] = (struct placement){
				.nic = nic, .wanted = !nic->down || is_named_exactly(nic)};
	}
	topology_want_lacking(list, count);
	for (unsigned i = 0; i < count; i++)
		kept[list[i].nic - catalog->found.nics] = list[i].wanted;
	free(list);
	return true;
}

static void move_to_spare(struct catalog *catalog, const bool *kept)
{
	struct nic_list *found = &catalog->found, *spare = &catalog->spare;
	unsigned count = found->count;

	found->count = 0;
	for (unsigned i = 0; i < count; i++) {
		struct nic_list *to = kept[i] ? found : spare;

		if (!kept[i])
			nic_set_aside(&found->nics[i]);
		memmove(&to->nics[to->count++], &found->nics[i], sizeof(struct nic));
	}
}

bool down_ports_sift(struct catalog *catalog)
{
	unsigned down = 0;

	for_each_nic (nic, catalog)
		down += is_verbs(nic) && nic->down;
	/* Named rails are taken as given, and no others are. */
	if (!down || *settings.rails)
		return true;
	catalog->spare.nics = calloc(down, sizeof(struct nic));

	bool *kept = calloc(catalog->found.count, sizeof(*kept));
	bool chosen = kept && catalog->spare.nics && choose_kept(catalog, kept);

	if (chosen)
		move_to_spare(catalog, kept);
	free(kept);
	return chosen;
}

const char *down_port_why_spare(const struct nic *nic)
{
	if (!passes_filter(nic))
		return "NCCL_IB_HCA leaves it out";
	return settings.standby ? "its port is down, and is taken to be spare"
				: "its port is down, and RAILSCOPE_STANDBY is off";
}

/* Adds the labels of the device's rails of that role that are up, or down. Returns their number. */
static unsigned list_rails(struct line *line, const struct device *device, enum rail_role role,
			   bool down)
{
	unsigned listed = 0;

	for (unsigned i = 0; i < device->rail_count + device->standby_count; i++) {
		if (device_role(device, i) != role || device->rails[i].nic->down != down)
			continue;
		line_add(line, "%s%s", line->length ? ", " : "", device->rails[i].label);
		listed++;
	}
	return listed;
}

bool down_leaves_a_rail(struct catalog *catalog)
{
	struct line names = {0};

	for (unsigned i = 0; i < catalog->device_count; i++) {
		const struct device *device = &catalog->devices[i];

		if (list_rails(&names, device, ROLE_OWN, true) < device->rail_count ||
		    list_rails(&(struct line){0}, device, ROLE_STANDBY, false))
			return true;
	}
	line_add(&catalog->error,
		 "every rail is down (%.400s). Check the cables and the switch's ports, or name "
		 "other rails in RAILSCOPE_RAILS.",
		 names.s);
	return false;
}

static void add_outlook(struct line *line, const struct device *device)
{
	struct line own = {0}, standbys = {0};

	list_rails(&standbys, device, ROLE_STANDBY, false);
	if (list_rails(&own, device, ROLE_OWN, false))
		line_add(line, "Device %u runs on %s, with %s%s", device->index, own.s,
			 standbys.length ? "the standbys " : "no standby", standbys.s);
	else if (standbys.length)
		line_add(line, "Device %u runs on its standbys (%s)", device->index, standbys.s);
	else
		line_add(line, "Device %u has no other rail and no standby%s, so it cannot be used",
			 device->index, settings.standby ? "" : " (RAILSCOPE_STANDBY is off)");
}

/* The catalog is loaded again for each communicator that follows the end of all others. */
static bool is_news(const struct nic *nic)
{
	static struct line told;
	struct line entry = {0};

	line_add(&entry, "/%s/", nic->name);
	if (strstr(told.s, entry.s))
		return false;
	line_add(&told, "%s", entry.s);
	return true;
}

static void warn_of(const struct nic *nic, const struct device *device)
{
	struct line outlook = {0};

	add_outlook(&outlook, device);
	log_warn("rail %s is down at the start. %s until it comes up. Check the cable, the switch's "
		 "port and `%s`. If it is not meant to be cabled, leave it out of %s.",
		 nic->name, outlook.s, is_verbs(nic) ? "ibv_devinfo" : "ip link",
		 *settings.rails ? "RAILSCOPE_RAILS"
				 : nic->provider->filter_variable ?: "RAILSCOPE_RAILS");
}

void down_rails_warn(const struct catalog *catalog)
{
	for (unsigned d = 0; d < catalog->device_count; d++) {
		const struct device *device = &catalog->devices[d];

		for (unsigned r = 0; r < device->rail_count; r++) {
			if (device->rails[r].nic->down && is_news(device->rails[r].nic))
				warn_of(device->rails[r].nic, device);
		}
	}
}
