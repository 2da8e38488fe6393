/*
 * Each simulated host is one device of this process, so it has nobody to borrow from. Instead, its
 * last rails become its standbys, and one of its NICs may have no link at first.
 */
#include "plugin/topology/merge.h"
#include "plugin/topology/reach.h"
#include "plugin/transport/ofi/provider.h"
#include "tests/sim/caller/link.h"
#include "tests/sim/provider/provider.h"
#include "tests/sim/scenario.h"
#include "tests/sim/serial.h"
#include "tests/support/wrap.h"

WRAP(merges_restore);
WRAP(reach_of);

static struct adapter *adapter_of(const struct nic *nic)
{
	return adapter_at(ofi_nic(nic)->info->src_addr);
}

static void demote_rails(struct device *device)
{
	uint8_t own = (uint8_t)MIN(device->rail_count, scenario.own_rails);

	device->standby_count = device->rail_count - own;
	device->rail_count = own;
}

void __wrap_merges_restore(struct merges *merges)
{
	struct catalog *catalog = merges->catalog;

	__real_merges_restore(merges);
	for (unsigned i = 0; i < catalog->device_count; i++)
		demote_rails(&catalog->devices[i]);
	for (unsigned i = 0; catalog->device_count && i < catalog->found.count; i++) {
		struct nic *nic = &catalog->found.nics[i];
		const struct adapter *adapter = adapter_of(nic);

		nic->down = world.now < scenario.late_link_at && !adapter->lifeline &&
			    adapter->rail == adapter->host % 2;
	}
}

/* The job must survive on its lifelines, so only another NIC may miss some buffers, or all. */
enum reach __wrap_reach_of(const struct nic *nic, const struct memory_range *range)
{
	SERIALIZE();
	const struct adapter *adapter = adapter_of(nic);

	if (world.now < scenario.proofs_end_at)
		return REACH_PENDING;
	if (adapter->lifeline || hosts[adapter->host].lacks_memory)
		return REACH_PROVEN;
	return adapter->rail == 2 || range->size % 3 == 0 ? REACH_FAILED : REACH_PROVEN;
}
