/* Finds out why a device that the kernel shows gave no NIC. */
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "plugin/transport/verbs/library.h"
#include "plugin/transport/verbs/nics.h"
#include "plugin/util/sysfs.h"

/* Leaves `path` alone if sysfs names no file for the device. */
static void find_device_file(const char *device, char path[PATH_MAX])
{
	glob_t found = {0};

	glob("/sys/class/infiniband_verbs/uverbs*", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		if (strcmp(sysfs_read("%s/ibdev", found.gl_pathv[i]).text, device) == 0)
			snprintf(path, PATH_MAX, "/dev/infiniband/%s", basename(found.gl_pathv[i]));
	}
	globfree(&found);
}

/* libibverbs leaves a device out, without a word, if it lacks either its file or its driver. */
static void explain_unlisted(struct line *line, const char *device)
{
	char path[PATH_MAX] = "";

	find_device_file(device, path);
	if (*path && access(path, F_OK))
		line_add(line, "%s has no device file. Give a container %s", device, path);
	else
		line_add(
			line,
			"libibverbs has no driver library for %s (libmlx5 for a ConnectX). Install "
			"it (ibverbs-providers on Debian and Ubuntu) from the same release as "
			"libibverbs",
			device);
}

static void explain_listed(struct line *line, struct ibv_device *device)
{
	if (device->transport_type != IBV_TRANSPORT_IB) {
		line_add(line,
			 "%s is neither InfiniBand nor RoCE, and iWARP is not supported. Switch it "
			 "to RoCE if it has that mode",
			 device->name);
		return;
	}

	struct ibv_context *context = verbs.open_device(device);

	if (!context) {
		line_add(line,
			 "%s cannot be opened (%s). Let this user and container read and write "
			 "/dev/infiniband/%s, and check `ulimit -l`",
			 device->name, strerror(errno), device->dev_name);
		return;
	}
	verbs.close_device(context);
	line_add(line,
		 "%s opens, but gave no active port with a protection domain. Check it with "
		 "`ibv_devinfo -d %s`",
		 device->name, device->name);
}

void verbs_explain_absence(struct line *line, const char *device)
{
	if (!verbs_load()) {
		line_add(line, "%s", verbs_why_not_loaded());
		return;
	}

	struct ibv_device **devices = verbs.get_device_list(NULL), **listed = devices;

	if (!devices) {
		line_add(line, "libibverbs cannot list them (%s). Load the ib_uverbs module",
			 strerror(errno));
		return;
	}
	while (*listed && strcmp((*listed)->name, device) != 0)
		listed++;
	if (*listed)
		explain_listed(line, *listed);
	else
		explain_unlisted(line, device);
	verbs.free_device_list(devices);
}
