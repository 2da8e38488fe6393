/* The RDMA NICs that the kernel shows with a port up, whether libfabric can use them or not. */
#pragma once

#include <stdbool.h>

enum { ACTIVE_PORTS_MAX = 64 };

struct active_port {
	char device[64];      /* the kernel's name */
	const char *provider; /* the one that would drive it: "efa", "cxi" or "verbs" */
};

/* Returns how many it has listed. A device with several such ports counts once. */
unsigned ports_list_active(struct active_port ports[ACTIVE_PORTS_MAX]);
/* A container sees its host's NICs in sysfs even where it was given none of their device files. */
bool port_has_device_file(const struct active_port *port);
