#include "plugin/topology/ungroup.h"

#include "plugin/topology/nccl_name.h"
#include "plugin/topology/standby.h"

/* NCCL cannot merge a device that has no PCI path, so nothing is gained by parting that. */
static bool leaves_group(const struct rail_spec *rail)
{
	return rail->nic->pci_path && nccl_name_is_force_merged(rail->label);
}

static struct device *start_device(struct catalog *catalog, unsigned index, bool guessed)
{
	catalog->devices[index] =
		(struct device){.index = index, .parts = UINT64_C(1) << index, .guessed = guessed};
	return &catalog->devices[index];
}

static void ungroup(struct catalog *catalog, unsigned index)
{
	const struct device group = catalog->devices[index];
	unsigned leaving = 0;

	for (unsigned i = 0; i < group.rail_count; i++)
		leaving += leaves_group(&group.rails[i]);
	if (!leaving || group.rail_count == 1 || nccl_name_is_force_merged(group.name) ||
	    catalog->device_count + leaving > DEVICES_MAX)
		return;
	log_info("parting device %s, because NCCL_NET_FORCE_MERGE names %u of its rails",
		 group.name, leaving);

	struct device *rest = start_device(catalog, index, group.guessed);

	for (unsigned i = 0; i < group.rail_count; i++) {
		bool stays = leaving == group.rail_count ? i == 0 : !leaves_group(&group.rails[i]);

		device_add_rail(
			stays ? rest
			      : start_device(catalog, catalog->device_count++, group.guessed),
			&group.rails[i]);
	}
	standbys_copy(rest, &group);
}

void ungroup_force_merged_rails(struct catalog *catalog)
{
	unsigned count = catalog->device_count;

	for (unsigned index = 0; index < count; index++)
		ungroup(catalog, index);
	if (catalog->device_count > count)
		standbys_choose(catalog->devices, catalog->device_count);
}
