/*
 * A NIC's home is the lowest switch, bridge or socket that has both it and a GPU below it. Each GPU
 * draws on the nearest home above it and on no other, so a storage NIC further off never joins the
 * NICs on a GPU's own switch. The GPUs that draw on a home share out its NICs evenly.
 */
#include "plugin/topology/topology.h"

#include <errno.h>
#include <hwloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin/util/log.h"
#include "plugin/util/numbers.h"

enum { PCI_VENDOR_NVIDIA = 0x10de, PCI_BASE_CLASS_DISPLAY = 0x03 };

struct member {
	struct placement placement;
	hwloc_obj_t function; /* NULL if the tree does not have it */
	hwloc_obj_t home;     /* NULL if it serves no GPU */
	hwloc_obj_t leader;   /* the first function of its group, once it has one */
	bool lacked;	      /* it is down, and its home has a GPU without a NIC */
};

struct host {
	hwloc_topology_t tree;
	struct member *members;
	unsigned count;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): takes a name */
#define for_each_member(item, host) \
	for (struct member *item = (host)->members; item < (host)->members + (host)->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Only sysfs is read: the rest would start GPU drivers, dial X, or move this thread over each core.
 */
static bool load_tree(hwloc_topology_t *tree)
{
	static const char *const unwanted[] = {"cuda",	    "nvml", "opencl", "rsmi",
					       "levelzero", "gl",   "x86",    "pci"};

	if (hwloc_topology_init(tree))
		return false;
	for (size_t i = 0; i < COUNT_OF(unwanted); i++)
		hwloc_topology_set_components(*tree, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
					      unwanted[i]);
	hwloc_topology_set_all_types_filter(*tree, HWLOC_TYPE_FILTER_KEEP_NONE);
	hwloc_topology_set_type_filter(*tree, HWLOC_OBJ_PACKAGE, HWLOC_TYPE_FILTER_KEEP_ALL);
	hwloc_topology_set_type_filter(*tree, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
	hwloc_topology_set_type_filter(*tree, HWLOC_OBJ_BRIDGE, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
	hwloc_topology_set_type_filter(*tree, HWLOC_OBJ_PCI_DEVICE,
				       HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
	/* Ranks that are confined to different sockets must still see one tree. */
	hwloc_topology_set_flags(*tree, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
	if (hwloc_topology_load(*tree) == 0)
		return true;

	int error = errno;

	hwloc_topology_destroy(*tree);
	errno = error;
	return false;
}

static bool is_below(const struct hwloc_obj *object, const struct hwloc_obj *ancestor)
{
	while (object && object != ancestor)
		object = object->parent;
	return object;
}

/* The vendor rules out a server's console, and the class rules out NVSwitches. */
static bool is_gpu(const struct hwloc_obj *function)
{
	return function->attr->pcidev.vendor_id == PCI_VENDOR_NVIDIA &&
	       function->attr->pcidev.class_id >> 8 == PCI_BASE_CLASS_DISPLAY;
}

static hwloc_obj_t next_gpu(const struct host *host, hwloc_obj_t after)
{
	while ((after = hwloc_get_next_pcidev(host->tree, after)) && !is_gpu(after))
		continue;
	return after;
}

static hwloc_obj_t home_of(const struct host *host, hwloc_obj_t function)
{
	for (hwloc_obj_t above = function; above; above = above->parent) {
		for (hwloc_obj_t gpu = NULL; (gpu = next_gpu(host, gpu));) {
			if (is_below(gpu, above))
				return above;
		}
	}
	return NULL;
}

static unsigned nics_at(const struct host *host, const struct hwloc_obj *home)
{
	unsigned count = 0;

	for_each_member (member, host)
		count += member->home == home;
	return count;
}

static hwloc_obj_t next_gpu_drawing_on(const struct host *host, hwloc_obj_t home, hwloc_obj_t after)
{
	while ((after = next_gpu(host, after))) {
		hwloc_obj_t nearest = after;

		while (nearest && !nics_at(host, nearest))
			nearest = nearest->parent;
		if (nearest == home)
			break;
	}
	return after;
}

static void record_ancestors(struct site *site, const struct hwloc_obj *function)
{
	unsigned depth = 0;

	for (const struct hwloc_obj *above = function->parent; above; above = above->parent)
		depth++;
	for (const struct hwloc_obj *above = function->parent; above; above = above->parent) {
		if (--depth < TREE_DEPTH_MAX)
			site->above[depth] = (uint16_t)(above->gp_index % UINT16_MAX + 1);
	}
}

unsigned sites_nearness(const struct site *a, const struct site *b)
{
	unsigned shared = 0;

	while (shared < TREE_DEPTH_MAX && a->above[shared] && a->above[shared] == b->above[shared])
		shared++;
	return shared;
}

static void locate(const struct host *host, struct member *member)
{
	const char *path = member->placement.nic->pci_path;

	member->function =
		path ? hwloc_get_pcidev_by_busidstring(host->tree, basename(path)) : NULL;
	if (!member->function)
		return;
	member->home = home_of(host, member->function);
	record_ancestors(&member->placement.site, member->function);
	member->placement.site.pci_link_mbps =
		(uint32_t)(member->function->attr->pcidev.linkspeed * 8000 + 0.5F);
}

static void evict_slow_nics(const struct host *host)
{
	for_each_member (member, host) {
		for_each_member (other, host) {
			if (other->home == member->home &&
			    is_far_slower(member->placement.nic, other->placement.nic))
				member->home = NULL;
		}
	}
}

/* Of `count` things cut into `parts` even runs: where a run starts. */
static unsigned run_start(unsigned count, unsigned parts, unsigned run)
{
	return (count * run + parts - 1) / parts;
}

/* Gives a GPU the next NICs of its home, in as few groups as will hold them. */
static void give(const struct host *host, hwloc_obj_t home, hwloc_obj_t gpu, unsigned share)
{
	const struct hwloc_pcidev_attr_s *address = &gpu->attr->pcidev;
	unsigned given = 0, group = 0, groups = howmany(share, GROUP_RAILS_MAX);
	hwloc_obj_t leader = NULL;

	for_each_member (member, host) {
		if (member->home != home || member->leader || given == share)
			continue;
		member->placement.joins = given++ != run_start(share, groups, group);
		if (!member->placement.joins) {
			leader = member->function;
			group++;
		}
		member->leader = leader;
		snprintf(member->placement.site.gpu, PCI_ADDRESS_BYTES, "%04x:%02x:%02x.%x",
			 address->domain, address->bus, address->dev, address->func & 7U);
	}
}

static unsigned gpus_drawing_on(const struct host *host, hwloc_obj_t home)
{
	unsigned gpus = 0;

	for (hwloc_obj_t gpu = NULL; (gpu = next_gpu_drawing_on(host, home, gpu));)
		gpus++;
	return gpus;
}

static void share_out(const struct host *host, hwloc_obj_t home)
{
	unsigned nics = nics_at(host, home), gpus = gpus_drawing_on(host, home);
	hwloc_obj_t gpu = NULL;

	for (unsigned turn = 0; turn < gpus; turn++) {
		gpu = next_gpu_drawing_on(host, home, gpu);
		give(host, home, gpu,
		     run_start(nics, gpus, turn + 1) - run_start(nics, gpus, turn));
	}
}

/* What the tree lacks comes last. */
static int compare_functions(const struct hwloc_obj *a, const struct hwloc_obj *b)
{
	return a && b ? (int)a->logical_index - (int)b->logical_index : !a - !b;
}

/* A path in sysfs spells out the way down the tree, so it gives an order without hwloc too. */
static int compare_placements(const void *left, const void *right)
{
	const struct nic *a = ((const struct placement *)left)->nic;
	const struct nic *b = ((const struct placement *)right)->nic;
	int order = a->pci_path && b->pci_path ? strcmp(a->pci_path, b->pci_path)
					       : !a->pci_path - !b->pci_path;

	return order ? order : strverscmp(a->name, b->name);
}

static int compare_members(const void *left, const void *right)
{
	const struct member *a = left, *b = right;
	int order = compare_functions(a->leader, b->leader);

	order = order ? order : compare_functions(a->function, b->function);
	return order ? order : compare_placements(&a->placement, &b->placement);
}

static void form_groups(const struct host *host)
{
	evict_slow_nics(host);
	qsort(host->members, host->count, sizeof(*host->members), compare_members);
	for_each_member (member, host) {
		if (member->home && !member->leader)
			share_out(host, member->home);
	}
	qsort(host->members, host->count, sizeof(*host->members), compare_members);
}

static bool is_switch(const struct hwloc_obj *home)
{
	return home->type == HWLOC_OBJ_BRIDGE &&
	       home->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_PCI;
}

/* The same port of the same model of card, and likewise on a GPU's switch or further off. */
static bool are_twins(const struct member *a, const struct member *b)
{
	if (!a->function || !b->function || !a->home || !b->home)
		return false;

	const struct hwloc_pcidev_attr_s *first = &a->function->attr->pcidev;
	const struct hwloc_pcidev_attr_s *second = &b->function->attr->pcidev;

	return is_switch(a->home) == is_switch(b->home) && first->device_id == second->device_id &&
	       first->func == second->func && a->placement.nic->port == b->placement.nic->port &&
	       a->placement.nic->roce == b->placement.nic->roce;
}

static bool has_working_twin(const struct host *host, const struct member *member)
{
	for_each_member (other, host) {
		if (!other->placement.nic->down && are_twins(member, other))
			return true;
	}
	return false;
}

static unsigned wanted_at(const struct host *host, const struct hwloc_obj *home)
{
	unsigned count = 0;

	for_each_member (member, host)
		count += member->home == home && member->placement.wanted;
	return count;
}

/* Where several NICs are down, and no fewer than work, the host was cabled that way. */
static void want_lacking(const struct host *host)
{
	unsigned serving = 0, lacking = 0;

	for_each_member (member, host) {
		if (!member->placement.wanted && !has_working_twin(host, member))
			member->home = NULL;
	}
	evict_slow_nics(host);
	for_each_member (member, host) {
		unsigned gpus = member->home ? gpus_drawing_on(host, member->home) : 0;

		serving += gpus && !member->placement.nic->down;
		member->lacked = !member->placement.wanted && wanted_at(host, member->home) < gpus;
		member->placement.wanted |= member->lacked;
		lacking += member->lacked;
	}
	for_each_member (member, host)
		member->placement.wanted &= !member->lacked || lacking == 1 || lacking < serving;
}

/* Has `judge` work on the list's NICs, in the order of their paths. False if hwloc fails. */
static bool on_tree(struct placement *list, unsigned count, void (*judge)(const struct host *))
{
	qsort(list, count, sizeof(*list), compare_placements);
	if (!count || !list[0].nic->pci_path)
		return true;

	struct host host = {.members = calloc(count, sizeof(struct member)), .count = count};
	bool loaded = host.members && load_tree(&host.tree);

	if (loaded) {
		for (unsigned i = 0; i < count; i++) {
			host.members[i].placement = list[i];
			locate(&host, &host.members[i]);
		}
		judge(&host);
		for (unsigned i = 0; i < count; i++)
			list[i] = host.members[i].placement;
		hwloc_topology_destroy(host.tree);
	}
	free(host.members);
	return loaded;
}

void topology_place(struct placement *list, unsigned count)
{
	if (!on_tree(list, count, form_groups))
		log_warn(
			"hwloc cannot read the PCI tree (%s), so RDMA NICs are not grouped by GPU. "
			"Check HWLOC_XMLFILE if it is set, or group them in RAILSCOPE_RAILS.",
			strerror(errno));
}

/* topology_place() follows, and reports a failure. */
void topology_want_lacking(struct placement *list, unsigned count)
{
	bool all_wanted = true;

	for (unsigned i = 0; i < count; i++)
		all_wanted &= list[i].wanted;
	if (!all_wanted)
		on_tree(list, count, want_lacking);
}
