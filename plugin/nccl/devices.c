#include "plugin/nccl/devices.h"

#include "plugin/core/process.h"

enum nccl_result call_devices(int *count)
{
	*count = (int)process_device_count();
	return NCCL_OK;
}

static int memory_kinds(const struct device *device)
{
	struct gpu_abilities gpu = device_gpu_abilities(device);

	return NCCL_MEMORY_HOST | (gpu.no_direct ? 0 : NCCL_MEMORY_CUDA) |
	       (gpu.no_dmabuf ? 0 : NCCL_MEMORY_DMABUF);
}

enum nccl_result call_properties(int index, struct nccl_properties_v12 *properties)
{
	const struct device *device = process_device(index);

	if (!device)
		return NCCL_INVALID_ARGUMENT;
	*properties = (struct nccl_properties_v12){
		.name = (char *)device->name,
		.pci_path = device->rails[0].nic->pci_path,
		.guid = (uint64_t)index,
		.memory_kinds = memory_kinds(device),
		.force_flush = device_gpu_abilities(device).need_flush,
		.max_comms = CONNS_MAX,
		.max_group = GROUP_MAX,
		.merge = {.count = 1, .devices = {index}},
		.max_p2p_bytes = TRANSFER_BYTES_MAX,
		.max_coll_bytes = TRANSFER_BYTES_MAX,
		.max_multi_request = 1,
		.rail_id = -1,
		.plane_id = -1,
	};
	for (unsigned i = 0; i < device->rail_count; i++)
		properties->speed_mbps += (int)device->rails[i].nic->speed_mbps;
	return NCCL_OK;
}
