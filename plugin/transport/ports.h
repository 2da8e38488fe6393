/* The RDMA NICs that the kernel shows with a port up, whether they can be used or not. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { ACTIVE_PORTS_MAX = 64 };
/* As NCCL assumes for a link that does not tell. */
enum { DEFAULT_SPEED_MBPS = 10000 };

struct active_port {
	char device[64];      /* the kernel's name */
	unsigned number;      /* of a verbs port */
	const char *provider; /* the one that would drive it: "efa", "cxi" or "verbs" */
};

/* Returns how many it has listed. A device's ports follow each other. */
unsigned ports_list_active(struct active_port ports[ACTIVE_PORTS_MAX]);
/* A container sees its host's NICs in sysfs even where it was given none of their device files. */
bool port_has_device_file(const struct active_port *port);

uint32_t port_speed_mbps(const char *device, unsigned port);
/* The PCI function at or above a path in sysfs, to be freed. NULL if there is none. */
__attribute__((format(printf, 1, 2))) char *pci_function_of(const char *path_format, ...);
