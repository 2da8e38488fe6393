#include "plugin/topology/device.h"

#include <limits.h>
#include <unistd.h>

#include "plugin/util/log.h"
#include "plugin/util/numbers.h"

/* Nominal: NCCL asks before there is a peer to measure against. */
enum { IP_LATENCY_US = 20 };

void device_add_rail(struct device *device, const struct rail_spec *rail)
{
	size_t length = strlen(device->name);

	device->rails[device->rail_count] = *rail;
	device->rails[device->rail_count++].speed_mbps = rail->speed_mbps ?: rail->nic->speed_mbps;
	if (length)
		device->name[length++] = '+';
	copy_printable(device->name + length, RAIL_NAME_BYTES, rail->label, SIZE_MAX);
}

void device_add_standby(struct device *device, const struct rail_spec *rail)
{
	if (device->rail_count + device->standby_count < DEVICE_RAILS_MAX)
		device->rails[device->rail_count + device->standby_count++] = *rail;
}

/* NCCL caps a device at the link of the one path that it is given, so the widest link wins. */
static bool anchors_better(const struct rail_spec *a, const struct rail_spec *b)
{
	if (!a->nic->pci_path || !b->nic->pci_path)
		return a->nic->pci_path;
	if (a->site.pci_link_mbps != b->site.pci_link_mbps)
		return a->site.pci_link_mbps > b->site.pci_link_mbps;
	return a->speed_mbps > b->speed_mbps;
}

const struct rail_spec *device_anchor(const struct device *device)
{
	const struct rail_spec *best = device->rails;

	for (unsigned i = 1; i < device->rail_count; i++) {
		if (anchors_better(&device->rails[i], best))
			best = &device->rails[i];
	}
	return best;
}

static uint64_t absorb(uint64_t digest, const char *text)
{
	for (; *text; text++)
		digest = scramble(digest ^ (uint8_t)*text);
	return scramble(~digest);
}

/*
 * NCCL takes devices with one guid to share one port's bandwidth, and compares them across hosts
 * that NVLink joins. The hardware's own will not do: IP has none, and a NIC may be in two devices.
 */
uint64_t device_guid(const struct device *device)
{
	char host[HOST_NAME_MAX + 1] = "";

	gethostname(host, sizeof(host) - 1);

	uint64_t guid = absorb(absorb(0, host), device->name);

	for (unsigned i = 0; i < device->rail_count; i++)
		guid = absorb(guid, device->rails[i].nic->address);
	return guid;
}

uint32_t device_speed_mbps(const struct device *device)
{
	uint32_t mbps = 0;

	for (unsigned i = 0; i < device->rail_count; i++)
		mbps += device->rails[i].speed_mbps;
	return mbps;
}

/* The ports of one card differ only in the function number at the end, and share the card's link.
 */
static bool on_one_card(const struct nic *a, const struct nic *b)
{
	return a->pci_path && b->pci_path &&
	       strncmp(a->pci_path, b->pci_path, strlen(a->pci_path) - 1) == 0;
}

uint32_t device_false_limit_mbps(const struct device *device)
{
	const struct rail_spec *anchor = device_anchor(device);

	if (anchor->site.pci_link_mbps >= device_speed_mbps(device))
		return 0;
	for (unsigned i = 0; i < device->rail_count; i++) {
		if (!on_one_card(anchor->nic, device->rails[i].nic))
			return anchor->site.pci_link_mbps;
	}
	return 0;
}

float device_latency_us(const struct device *device)
{
	const struct nic *nic = device->rails[0].nic;

	return nic->provider->kind == PROVIDER_IP ? IP_LATENCY_US : nic->latency_us;
}

struct gpu_abilities device_gpu_abilities(const struct device *device)
{
	struct gpu_abilities all = {0};

	for (unsigned i = 0; i < device->rail_count; i++) {
		const struct gpu_abilities *one = &device->rails[i].nic->gpu;

		all.no_direct = all.no_direct ? all.no_direct : one->no_direct;
		all.no_dmabuf = all.no_dmabuf ? all.no_dmabuf : one->no_dmabuf;
		all.needs_dmabuf |= one->needs_dmabuf;
	}
	return all;
}

int gpu_ptr_support(struct gpu_abilities gpu)
{
	return NCCL_MEMORY_HOST | (gpu.no_direct || gpu.needs_dmabuf ? 0 : NCCL_MEMORY_CUDA) |
	       (gpu.no_dmabuf ? 0 : NCCL_MEMORY_DMABUF);
}

/* Its own rails come first, and two rails on one NIC protect nothing. */
enum protection device_protection(const struct device *device)
{
	const struct nic *working = NULL;

	for (unsigned i = 0; i < device->rail_count + device->standby_count; i++) {
		const struct nic *nic = device->rails[i].nic;

		if (nic->down || nic == working)
			continue;
		if (working)
			return PROTECTION_PROTECTED;
		if (device_role(device, i) == ROLE_STANDBY)
			return PROTECTION_BORROWING;
		working = nic;
	}
	return PROTECTION_UNPROTECTED;
}

void device_log(const struct device *device)
{
	const struct rail_spec *anchor = device_anchor(device);
	uint32_t limit = device_false_limit_mbps(device);
	struct gpu_abilities gpu = device_gpu_abilities(device);
	struct line line = {0};

	line_add(&line, "device %u is %s, %u Mbit/s", device->index, device->name,
		 device_speed_mbps(device));
	if (anchor->nic->pci_path)
		line_add(&line, ", at %s", basename(anchor->nic->pci_path));
	if (*anchor->site.gpu)
		line_add(&line, ", for GPU %s", anchor->site.gpu);
	for (unsigned i = 0; i < device->standby_count; i++)
		line_add(&line, "%s %s", i ? "," : "; its standbys are",
			 device->rails[device->rail_count + i].label);
	if (limit)
		line_add(&line, "; NCCL sees one PCI link of %u Mbit/s (docs/topology.md)", limit);
	if (gpu.no_direct)
		line_add(&line, "; GPUDirect and dmabuf are off: %s", gpu.no_direct);
	else
		line_add(&line, "; GPUDirect is on, and dmabuf is %s%s",
			 gpu.no_dmabuf ? "off: " : "on", gpu.no_dmabuf ? gpu.no_dmabuf : "");
	log_info("%s", line.s);
}
