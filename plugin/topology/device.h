/* What NCCL sees as one adapter: some rails, and the figures by which NCCL judges them. */
#pragma once

#include "events.h"
#include "plugin/topology/topology.h"

struct rail_spec {
	const struct nic *nic;
	char label[RAIL_NAME_BYTES]; /* its name, and "#n" if the NIC is listed again */
	struct site site;
	uint32_t speed_mbps; /* what NCCL is told: the NIC's when it was first given a device */
};

/* It never changes once NCCL can see it. */
struct device {
	char name[DEVICE_RAILS_MAX * RAIL_NAME_BYTES]; /* its labels, joined by '+' */
	uint32_t index;
	uint64_t parts;	       /* a bit for each device that NCCL merged into it, or else its own */
	uint8_t rail_count;    /* its own, which are all that NCCL learns of */
	uint8_t standby_count; /* these follow its own in `rails`, the best first */
	bool guessed; /* its rails are all the interfaces found, and some may lead nowhere */
	struct rail_spec rails[DEVICE_RAILS_MAX];
};

void device_add_rail(struct device *device, const struct rail_spec *rail);
/* After the last of its own. Does nothing if it has no room. */
void device_add_standby(struct device *device, const struct rail_spec *rail);

static inline enum rail_role device_role(const struct device *device, unsigned rail)
{
	return rail < device->rail_count ? ROLE_OWN : ROLE_STANDBY;
}

/* The rail whose place on the PCI tree stands for the device's. */
const struct rail_spec *device_anchor(const struct device *device);
uint64_t device_guid(const struct device *device);
uint32_t device_speed_mbps(const struct device *device);
/* The anchor's PCI link, if NCCL will take that for a bottleneck which the device does not have. */
uint32_t device_false_limit_mbps(const struct device *device);
/* What NCCL should add to its own figures, which are InfiniBand's. */
float device_latency_us(const struct device *device);
/* A device can do only what all its rails can. */
struct gpu_abilities device_gpu_abilities(const struct device *device);

/* The kinds of memory that NCCL may register: its NCCL_MEMORY_ flags. */
int gpu_ptr_support(struct gpu_abilities gpu);
/* As far as this host's links tell, without a peer. */
enum protection device_protection(const struct device *device);

void device_log(const struct device *device);
