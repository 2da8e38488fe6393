/* Reads one NIC. That can block for minutes, so all programs do it through watcher.h. */
#pragma once

#include "plugin/nics/files.h"
#include "plugin/nics/sources.h"

#define SYSFS_DEFAULT "/sys"
/* What libfabric adds to the kernel's name of an EFA NIC. */
#define EFA_RAIL_SUFFIX "-rdm"

/* A switchdev device has a further port for each virtual function, and those have no cable. */
enum { NIC_PORTS_MAX = 2 };
enum { NIC_DEVICE_BYTES = 64 };

struct nic_name {
	/* An RDMA device or a network interface, as the kernel calls it. */
	char device[NIC_DEVICE_BYTES];
	unsigned port; /* of the former, from 1; 0 for the first that is active, or the first */
};

struct nic_reading {
	struct nic_link link;
	struct source_values sources;
};

/* Takes a rail's name, such as mlx5_0, mlx4_0:2, rdmap0-rdm or eth0#1. It may be untrusted. */
struct nic_name nic_name_of_rail(const char *rail);
/* Whether the RDMA device in this directory is an EFA NIC. It asks no driver. */
bool device_is_efa(const struct file_path *device);

/* Settles a port of 0, so that later readings are of the same one. */
void nic_read(const char *sysfs, struct nic_name *name, struct nic_reading *reading);
