#include "plugin/topology/merge.h"

#include "plugin/topology/standby.h"
#include "plugin/topology/ungroup.h"
#include "plugin/util/numbers.h"

enum { FIRST_ABI_WITH_MERGES = 9 };

static uint64_t bit(unsigned device)
{
	return UINT64_C(1) << device;
}

static void name_for_nccl(struct merges *merges, unsigned index)
{
	nccl_name_choose(merges->nccl_names[index], merges->catalog->devices[index].name,
			 merges->abi);
}

static unsigned append(struct merges *merges, uint64_t parts)
{
	unsigned index = merges->made_count;
	struct device *devices = merges->catalog->devices;

	devices[index] = (struct device){.index = index, .parts = parts};
	for (const struct device *part = devices; part < devices + merges->physical_count; part++) {
		if (!(parts & part->parts))
			continue;
		devices[index].guessed |= part->guessed;
		for (unsigned i = 0; i < part->rail_count; i++)
			device_add_rail(&devices[index], &part->rails[i]);
	}
	standbys_choose_for_merged(&devices[index], devices, merges->physical_count);
	name_for_nccl(merges, index);
	merges->parts[index] = parts;
	merges->made_count = index + 1;
	return index;
}

/* `made_count` if it has not been made. */
static unsigned find(const struct merges *merges, uint64_t parts)
{
	unsigned index = merges->physical_count;

	while (index < merges->made_count && merges->parts[index] != parts)
		index++;
	return index;
}

static unsigned publish(struct merges *merges, uint64_t parts)
{
	unsigned index = find(merges, parts);

	if (index == merges->made_count)
		append(merges, parts);
	if (index >= merges->catalog->device_count) {
		merges->catalog->device_count = index + 1;
		log_info("device %u is %s, merged at NCCL's request", index,
			 merges->catalog->devices[index].name);
	}
	return index;
}

/*
 * NCCL 2.24 to 2.26 "merge" each lone device too, and drop every physical device as soon as there
 * is one merged. Only from then on does a lone one need a second number. That one keeps the name,
 * by which NCCL knows it for the same adapter.
 */
static int place(struct merges *merges, uint64_t parts)
{
	bool alone = __builtin_popcountll(parts) == 1;
	uint64_t waiting = merges->asked_alone;
	unsigned needed = (find(merges, parts) == merges->made_count) +
			  (unsigned)__builtin_popcountll(waiting);

	if (alone && merges->catalog->device_count == merges->physical_count) {
		merges->asked_alone |= parts;
		return __builtin_ctzll(parts);
	}
	if (merges->made_count + needed > DEVICES_MAX)
		return -1;
	for (; waiting; waiting &= waiting - 1)
		publish(merges, waiting & -waiting);
	merges->asked_alone = 0;
	return (int)publish(merges, parts);
}

/* 0 if they cannot be merged. */
static uint64_t check_parts(const struct merges *merges, const int *devices, int count,
			    struct line *why_not)
{
	uint64_t parts = 0;
	unsigned rails = 0;

	for (int i = 0; i < count && !why_not->length; i++) {
		unsigned index = (unsigned)devices[i];

		if (index >= merges->physical_count || parts & bit(index)) {
			line_add(why_not, "device %d is listed twice, or is no physical device",
				 devices[i]);
			break;
		}

		const struct device *part = &merges->catalog->devices[index];

		parts |= bit(index);
		rails += part->rail_count;
		if (count > 1 && !device_anchor(part)->nic->pci_path)
			line_add(why_not,
				 "%s has no PCI path, without which NCCL cannot place the result. "
				 "Join the rails in RAILSCOPE_RAILS instead",
				 part->name);
	}
	if (!why_not->length && count > 1 && rails > GROUP_RAILS_MAX)
		line_add(why_not, "they have %u rails, and a device has at most %d", rails,
			 GROUP_RAILS_MAX);
	if (!why_not->length && !parts)
		line_add(why_not, "no device is listed");
	return why_not->length ? 0 : parts;
}

int merges_make(struct merges *merges, const int *devices, int count)
{
	struct line why_not = {0};
	uint64_t parts = check_parts(merges, devices, count, &why_not);
	int index = parts ? place(merges, parts) : -1;

	if (parts && index < 0)
		line_add(&why_not, "a process has at most %d devices", DEVICES_MAX);
	if (index < 0)
		log_info("not merging %d devices: %s", count, why_not.s);
	return index;
}

const struct device *merges_device(const struct merges *merges, int index)
{
	if ((unsigned)index < merges->made_count)
		return &merges->catalog->devices[index];
	if ((unsigned)index < merges->former_count && merges->physical_count)
		return &merges->catalog->devices[(unsigned)index % merges->physical_count];
	return NULL;
}

/* NCCL chooses the kind of its buffers by what the part can do. */
static bool takes_same_memory(const struct device *a, const struct device *b)
{
	struct gpu_abilities first = device_gpu_abilities(a), second = device_gpu_abilities(b);

	return !first.no_direct == !second.no_direct && !first.no_dmabuf == !second.no_dmabuf;
}

const struct device *merges_whole_of(const struct merges *merges, const struct device *part)
{
	for (unsigned index = merges->physical_count; index < merges->made_count; index++) {
		const struct device *whole = &merges->catalog->devices[index];

		if (whole->parts & bit(part->index) && whole->rail_count > part->rail_count &&
		    takes_same_memory(whole, part))
			return whole;
	}
	return part;
}

void merges_uncount(struct merges *merges)
{
	merges->catalog->device_count = merges->physical_count;
	merges->asked_alone = 0;
}

void merges_restore(struct merges *merges)
{
	unsigned former_count = merges->made_count;
	uint64_t digest = 0;

	if (merges->abi >= FIRST_ABI_WITH_MERGES)
		ungroup_force_merged_rails(merges->catalog);
	merges->former_count = MAX(merges->former_count, former_count);
	merges->made_count = merges->physical_count = merges->catalog->device_count;
	merges->asked_alone = 0;
	for (unsigned i = 0; i < merges->physical_count; i++) {
		name_for_nccl(merges, i);
		digest = scramble(digest ^ device_guid(&merges->catalog->devices[i]));
	}
	while (digest == merges->physical_digest && merges->made_count < former_count)
		append(merges, merges->parts[merges->made_count]);
	merges->physical_digest = digest;
}
