#include "plugin/topology/standby.h"

#include "plugin/util/settings.h"

static bool has_nic(const struct device *device, const struct nic *nic)
{
	for (unsigned i = 0; i < device->rail_count + device->standby_count; i++) {
		if (device->rails[i].nic == nic)
			return true;
	}
	return false;
}

void standbys_choose(struct device *device, const struct device *lenders, unsigned count)
{
	for (unsigned step = 1; settings.standby && step <= count; step++) {
		const struct rail_spec *rail = lenders[(device->index + step) % count].rails;

		if (device->standby_count < STANDBYS_MAX && !has_nic(device, rail->nic))
			device_add_standby(device, rail);
	}
}
