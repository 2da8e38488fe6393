#include "plugin/nccl/devices.h"

#include "plugin/core/conn.h"
#include "plugin/runtime/process.h"
#include "plugin/util/numbers.h"

enum nccl_result call_devices(int *count)
{
	*count = (int)process_device_count();
	return NCCL_OK;
}

/* There is room, since each part has a rail. */
static struct nccl_merge_v12 parts_of(const struct device *device)
{
	struct nccl_merge_v12 list = {0};

	_Static_assert(COUNT_OF(list.devices) >= GROUP_RAILS_MAX, "a merge may have more parts");
	for (uint64_t rest = device->parts; rest; rest &= rest - 1)
		list.devices[list.count++] = __builtin_ctzll(rest);
	return list;
}

enum nccl_result call_properties(int index, struct nccl_properties_v12 *properties)
{
	const struct device *device = process_device(index);

	if (!device)
		return NCCL_INVALID_ARGUMENT;
	*properties = (struct nccl_properties_v12){
		.name = (char *)process_nccl_name(device),
		.pci_path = device_anchor(device)->nic->pci_path,
		.guid = device_guid(device),
		.ptr_support = gpu_ptr_support(device_gpu_abilities(device)),
		/*
		 * NCCL reads NCCL_NET_FORCE_FLUSH itself. Its InfiniBand transport forces a flush
		 * only for a NIC's Data Direct path, which the plugin does not use.
		 */
		.force_flush = 0,
		.speed_mbps = (int)device_speed_mbps(device),
		.latency_us = device_latency_us(device),
		.max_comms = CONNS_MAX,
		.max_recvs = MAX_RECVS,
		.merge = parts_of(device),
		.max_p2p_bytes = TRANSFER_BYTES_MAX,
		.max_coll_bytes = TRANSFER_BYTES_MAX,
		.max_multi_request = 1,
		.rail_id = -1,
		.plane_id = -1,
	};
	return NCCL_OK;
}

/* A refusal is never NCCL_INVALID_USAGE, on which NCCL 2.24 gives up its init. */
enum nccl_result call_merge(int *merged, const int *devices, int count, size_t room)
{
	if ((unsigned)count > room) {
		log_info("not merging %d devices: NCCL's list holds 1 to %zu", count, room);
		return NCCL_INVALID_ARGUMENT;
	}

	int index = process_merge_devices(devices, count);

	if (index < 0)
		return NCCL_INVALID_ARGUMENT;
	*merged = index;
	return NCCL_OK;
}
