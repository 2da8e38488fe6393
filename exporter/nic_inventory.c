#include "exporter/nic_inventory.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/nics/pcie.h"
#include "printable.h"

/* A NIC that falls off the bus is shown as absent for this long. */
#define ABSENT_KEPT (3600 * NS_PER_S)

/* One pass over the host's devices and the jobs' rails. */
struct survey {
	struct nic_inventory *inventory;
	int64_t now;
	bool by_job;
};

#define for_each_nic(item, inventory) \
	for (struct listed_nic *item /* NOLINT(bugprone-macro-parentheses) */ = (inventory)->nics; \
	     (item) < (inventory)->nics + (inventory)->count; (item)++)

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

/* In order of name, so that the same NICs are left out each time. */
static void list_directory(struct file_path path, void (*visit)(void *context, const char *name),
			   void *context)
{
	struct dirent **entries = NULL;
	int count = scandir(path.s, &entries, is_visible, versionsort);

	for (int i = 0; i < count; i++) {
		visit(context, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
}

static struct file_path class_path(const struct survey *survey, const char *class, const char *name)
{
	return file_path("%s/class/%s/%s", survey->inventory->sysfs, class, name);
}

static void take_rdma_rail(void *nic, const char *name)
{
	copy_printable(((struct listed_nic *)nic)->rdma_rail, RAIL_NAME_BYTES, name, SIZE_MAX);
}

static void describe(struct listed_nic *nic, const struct file_path *directory)
{
	struct file_path function = pcie_function(directory);
	struct file_text vendor = file_read(&function, "vendor");
	struct file_text device = file_read(&function, "device");

	if (*vendor.s && *device.s)
		snprintf(nic->model, sizeof(nic->model), "%04x:%04x",
			 (uint16_t)strtoul(vendor.s, NULL, 16),
			 (uint16_t)strtoul(device.s, NULL, 16));
	if (!nic->port)
		list_directory(file_path("%s/device/infiniband", directory->s), take_rdma_rail,
			       nic);
}

/* As the plugin names its rails. A main port loses its number in nic_inventory_refresh(). */
static void name_rail(struct listed_nic *nic, const struct file_path *directory)
{
	struct text name = text_format("%s", nic->device);

	if (nic->port && device_is_efa(directory))
		name = text_format("%s" EFA_RAIL_SUFFIX, nic->device);
	else if (nic->port && file_exists(directory, "ports/2"))
		name = text_format("%s:%u", nic->device, nic->port);
	copy_printable(nic->rail, sizeof(nic->rail), name.s, SIZE_MAX);
}

static bool has_room(const struct survey *survey, const struct listed_nic *new)
{
	unsigned alike = 0;

	for_each_nic (nic, survey->inventory) {
		/* Long names are cut, and a repeated series would spoil the whole scrape. */
		if (!strcmp(nic->rail, new->rail))
			return false;
		alike += nic->by_job == survey->by_job;
	}
	return alike < (survey->by_job ? NICS_BY_JOBS_MAX : NICS_FOUND_MAX);
}

static void see(struct survey *survey, const struct file_path *directory, const char *device,
		unsigned port)
{
	struct nic_inventory *inventory = survey->inventory;
	struct listed_nic new = {.port = port, .by_job = survey->by_job, .seen_at = survey->now};

	copy_printable(new.device, sizeof(new.device), device, SIZE_MAX);
	for_each_nic (nic, inventory) {
		if (nic->port == port && !strcmp(nic->device, new.device)) {
			nic->seen_at = survey->now;
			return;
		}
	}
	name_rail(&new, directory);
	new.watch = has_room(survey, &new) ? nic_watch(new.device, port) : NIC_UNWATCHED;
	if (new.watch == NIC_UNWATCHED) {
		inventory->omitted += !survey->by_job;
		return;
	}
	describe(&new, directory);
	inventory->nics[inventory->count++] = new;
}

/* Virtual functions and subfunctions can be had by the hundred, as containers' interfaces can. */
static bool is_slice(const struct file_path *directory)
{
	return file_exists(directory, "device/physfn") || file_exists(directory, "device/sfnum");
}

static bool is_wired(const struct file_path *interface)
{
	return file_exists(interface, "bonding") ||
	       (file_exists(interface, "device") && !is_slice(interface));
}

static void see_rdma_device(void *context, const char *name)
{
	struct survey *survey = context;
	struct file_path directory = class_path(survey, "infiniband", name);

	/* A software device, such as Soft-RoCE's, names the interface under it as its parent. */
	if (!survey->by_job && (file_exists(&directory, "parent") || is_slice(&directory)))
		return;
	for (unsigned port = 1; port <= NIC_PORTS_MAX; port++) {
		if (file_exists(&directory, text_format("ports/%u", port).s))
			see(survey, &directory, name, port);
	}
}

static void see_interface(void *context, const char *name)
{
	struct survey *survey = context;
	struct file_path directory = class_path(survey, "net", name);

	if (survey->by_job ? file_exists(&directory, "statistics") : is_wired(&directory))
		see(survey, &directory, name, 0);
}

static void see_job_rails(struct survey *survey, const struct process *process)
{
	for (size_t i = 0; i < process->rail_count; i++) {
		struct nic_name name = nic_name_of_rail(process->rails[i].rail.name);

		if (!*name.device || !strcmp(name.device, "lo"))
			continue;
		see_rdma_device(survey, name.device);
		see_interface(survey, name.device);
	}
}

static void drop_departed(struct nic_inventory *inventory, int64_t now)
{
	unsigned kept = 0;

	for_each_nic (nic, inventory) {
		if (now - nic->seen_at > (nic->by_job ? 0 : ABSENT_KEPT))
			nic_unwatch(nic->watch);
		else
			inventory->nics[kept++] = *nic;
	}
	inventory->count = kept;
}

static void take_survey(struct nic_inventory *inventory, const struct model *model, int64_t now)
{
	struct survey survey = {inventory, now, false};

	inventory->surveyed_at = now;
	inventory->omitted = 0;
	list_directory(class_path(&survey, "infiniband", ""), see_rdma_device, &survey);
	list_directory(class_path(&survey, "net", ""), see_interface, &survey);
	survey.by_job = true;
	for (size_t i = 0; i < model->process_count; i++)
		see_job_rails(&survey, &model->processes[i]);
	drop_departed(inventory, now);
}

static bool may_be_up(const struct listed_nic *port)
{
	struct nic_status status = nic_watch_status(port->watch);

	return !status.readings || status.totals.link.state == NIC_UP;
}

/*
 * The first port that is active goes by its device's name alone. A running job keeps its names
 * when a link goes down, so the choice is made once.
 */
static void choose_main_port(struct nic_inventory *inventory, struct listed_nic *port)
{
	for_each_nic (other, inventory) {
		if (!strncmp(other->rail, port->device, RAIL_NAME_BYTES - 1) ||
		    (other->port < port->port && !strcmp(other->device, port->device) &&
		     may_be_up(other)))
			return;
	}
	if (nic_watch_status(port->watch).totals.link.state == NIC_UP)
		copy_printable(port->rail, sizeof(port->rail), port->device, SIZE_MAX);
}

bool nic_inventory_is_on(const struct nic_inventory *inventory)
{
	return strcmp(inventory->sysfs, "off") != 0;
}

void nic_inventory_refresh(struct nic_inventory *inventory, const struct model *model)
{
	int64_t now = clock_ns(CLOCK_MONOTONIC);

	if (!nic_inventory_is_on(inventory))
		return;
	if (!inventory->surveyed_at)
		nic_watcher_configure(inventory->sysfs, inventory->interval);
	if (!inventory->surveyed_at || now - inventory->surveyed_at >= inventory->interval)
		take_survey(inventory, model, now);
	for_each_nic (nic, inventory) {
		if (nic->port && strchr(nic->rail, ':'))
			choose_main_port(inventory, nic);
	}
	nic_watcher_tend();
}
