/* Chooses the provider, and groups its NICs into the devices that NCCL sees. */
#ifndef RAILSCOPE_RAIL_CATALOG_H
#define RAILSCOPE_RAIL_CATALOG_H

#include "events.h"
#include "plugin/fabric/nic.h"

enum { DEVICES_MAX = 64, NAMED_RAILS_MAX = 8 };

struct rail_spec {
	const struct nic *nic;
	char label[RAIL_NAME_BYTES]; /* its name, and "#n" if the NIC is listed again */
};

struct device {
	char name[DEVICE_RAILS_MAX * RAIL_NAME_BYTES]; /* unique: its labels, joined by '+' */
	uint32_t index;
	uint8_t rail_count;
	bool guessed; /* its rails are all the interfaces found, and some may lead nowhere */
	struct rail_spec rails[DEVICE_RAILS_MAX];
};

/* A device can do only what all its rails can. */
static inline struct gpu_abilities device_gpu_abilities(const struct device *device)
{
	struct gpu_abilities all = {0};

	for (unsigned i = 0; i < device->rail_count; i++) {
		const struct gpu_abilities *one = &device->rails[i].nic->gpu;

		all.no_direct = all.no_direct ? all.no_direct : one->no_direct;
		all.no_dmabuf = all.no_dmabuf ? all.no_dmabuf : one->no_dmabuf;
		all.need_flush |= one->need_flush;
	}
	return all;
}

struct catalog {
	struct nic_list found;
	const struct provider *provider; /* NULL after a failure */
	unsigned device_count;
	struct device devices[DEVICES_MAX];

	enum init_failure failure;
	struct line error; /* the cause, what does exist, and the remedy */
};

/* Follows the settings as last loaded. Call catalog_free() after a failure too. */
bool catalog_load(struct catalog *catalog);
void catalog_free(struct catalog *catalog);

/* For one of `found`: why no device has it, or NULL if one does. */
const char *catalog_why_unused(const struct catalog *catalog, const struct nic *nic);
/* For a network interface that is not among `found`: why libfabric does not offer it. */
const char *catalog_why_missing(const char *interface);

#endif
