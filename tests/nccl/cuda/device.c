/* What the GPU says of itself, through the runtime and through the driver. */
#include <stdio.h>

#include "tests/nccl/cuda/heap.h"
#include "tests/nccl/cuda/standin.h"

enum attribute {
	ATTRIBUTE_CAPABILITY_MAJOR = 75,
	ATTRIBUTE_SHARED_MEMORY_BYTES = 97,
	ATTRIBUTE_VIRTUAL_MEMORY = 102,
	ATTRIBUTE_GPUDIRECT_ON_VIRTUAL_MEMORY = 110,
	ATTRIBUTE_GPUDIRECT = 116,
	ATTRIBUTE_FLUSH_OPTIONS = 117,
	ATTRIBUTE_WRITE_ORDERING = 118,
	ATTRIBUTE_DMABUF = 124,
};

enum { FLUSH_FROM_HOST = 1, UNORDERED = 0, ORDERED_FOR_OWNER = 100 };
enum { SHARED_MEMORY_BYTES = 163 << 10 };

/* The start of cudaDeviceProp, as far as NCCL reads it. */
struct properties {
	char identity[288];
	size_t memory_bytes;
};

/* The GPU lacks every feature that is not named here. */
static int value_of(enum attribute attribute)
{
	switch (attribute) {
	case ATTRIBUTE_CAPABILITY_MAJOR:
		return gpu_arch() / 10;
	case ATTRIBUTE_SHARED_MEMORY_BYTES:
		return SHARED_MEMORY_BYTES;
	case ATTRIBUTE_VIRTUAL_MEMORY:
	case ATTRIBUTE_GPUDIRECT_ON_VIRTUAL_MEMORY:
	case ATTRIBUTE_GPUDIRECT:
		return true;
	case ATTRIBUTE_FLUSH_OPTIONS:
		return FLUSH_FROM_HOST;
	case ATTRIBUTE_WRITE_ORDERING:
		return gpu_arch() >= ARCH_HOPPER ? ORDERED_FOR_OWNER : UNORDERED;
	case ATTRIBUTE_DMABUF:
		return gpu_has_dmabuf();
	default:
		return 0;
	}
}

static cudaError_t check_device(int device)
{
	return device == 0 ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaGetDeviceCount(int *count)
{
	*count = 1;
	return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device)
{
	*device = 0;
	return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
	return check_device(device);
}

cudaError_t cudaDeviceGetAttribute(int *value, enum attribute attribute, int device)
{
	*value = value_of(attribute);
	return check_device(device);
}

cudaError_t cuDeviceGetAttribute(int *value, enum attribute attribute, int device)
{
	return cudaDeviceGetAttribute(value, attribute, device);
}

cudaError_t cudaGetDeviceProperties_v2(struct properties *properties, int device)
{
	*properties = (struct properties){"Stand-in GPU", HEAP_BYTES};
	return check_device(device);
}

cudaError_t cuDeviceGet(int *device, int ordinal)
{
	*device = ordinal;
	return check_device(ordinal);
}

cudaError_t cudaDeviceGetPCIBusId(char *text, int room, int device)
{
	snprintf(text, (size_t)room, "%s", gpu_bus_id());
	return check_device(device);
}

/* A NIC's writes are visible as soon as it has made them. */
cudaError_t cudaDeviceFlushGPUDirectRDMAWrites(UNUSED int target, UNUSED int scope)
{
	return cudaSuccess;
}
