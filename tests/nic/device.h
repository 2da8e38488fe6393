/* The devices that sysfs shows, as libibverbs finds them. */
#pragma once

#include <errno.h>

#include "tests/nic/nic.h"

/* PCI numbers. Each later generation of EFA has the next, and RDMA writes. */
enum { AMAZON = 0x1d0f, EFA_FIRST = 0xefa0 };

enum { EFA_MESSAGE_BYTES = 8928, EFA_INLINE_BYTES = 32, EFA_SEND_SGES = 2 };

struct device {
	struct ibv_device verbs;
	uint32_t vendor, part;
	union ibv_gid gid; /* link-local, from the GUID */
	struct nic *nic;   /* once it has been opened */
	struct device *next;
};

struct context {
	uint32_t serial; /* among those of its NIC, on InfiniBand and RoCE */
	struct verbs_context verbs;
};

static inline uint32_t *context_serial(const struct ibv_context *context)
{
	return (uint32_t *)((char *)context - offsetof(struct context, verbs.context));
}

static inline struct device *device_of(const struct ibv_context *context)
{
	return (struct device *)context->device;
}

static inline struct nic *nic_of(const struct ibv_context *context)
{
	return device_of(context)->nic;
}

static inline bool is_mlx5(const struct ibv_context *context)
{
	return device_of(context)->vendor != AMAZON;
}

/* As libibverbs refuses to make something. */
static inline void *refuse(int error)
{
	errno = error;
	return NULL;
}
