#include "plugin/transport/ip/wires.h"

#include <stdlib.h>

#include "plugin/util/sysfs.h"

/* A veth names its other end as its lower interface, and a tunnel the one that it may leave by. */
static bool is_stacked(const struct interface *interface)
{
	static const char *const kinds[] = {"vlan",   "macvlan", "macvtap", "ipvlan",
					    "ipvtap", "macsec",	 "ipoib"};

	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		if (interface_is(interface, kinds[i]))
			return interface->lower;
	}
	return false;
}

/* The master of a VRF's members, or of a virtual switch's ports, joins no wires. */
static bool joins_its_ports(const struct interface *master)
{
	return !interface_is(master, "vrf") && !interface_is(master, "openvswitch");
}

static bool shares_wire(const struct interface *one, const struct interface *other)
{
	if (one->master == other->index)
		return joins_its_ports(other);
	if (!is_stacked(one))
		return false;
	if (one->lower_namespace < 0)
		return one->lower == other->index;
	return is_stacked(other) && one->lower == other->lower &&
	       one->lower_namespace == other->lower_namespace;
}

static enum outlet own_outlet(const struct survey *survey, const struct interface *interface)
{
	const struct interface *master = survey_find(survey, interface->master);

	if (interface->loopback)
		return OUTLET_NONE;
	if (sysfs_exists("/sys/class/net/%s/device", interface->name))
		return OUTLET_DEVICE;
	/* Containers and virtual machines hang on a bridge by such ports. */
	if (master && interface_is(master, "bridge") &&
	    (interface_is(interface, "veth") || interface_is(interface, "tun")))
		return OUTLET_NONE;
	if (interface->lower_namespace >= 0 &&
	    (interface_is(interface, "veth") || is_stacked(interface)))
		return OUTLET_VIRTUAL;
	if (interface_is(interface, "bridge") || interface_is(interface, "veth") ||
	    interface_is(interface, "dummy") || is_stacked(interface))
		return interface->has_gateway ? OUTLET_UNKNOWN : OUTLET_NONE;
	return OUTLET_UNKNOWN;
}

/* While they are traced, a wire's id is the place of another of its interfaces, or its own. */
static unsigned root_of(struct wire *wires, unsigned place)
{
	while (wires[place].id != place)
		place = wires[place].id = wires[wires[place].id].id;
	return place;
}

static void join(struct wire *wires, unsigned one, unsigned other)
{
	struct wire *from = &wires[root_of(wires, one)], *to = &wires[root_of(wires, other)];

	to->outlet = MAX(to->outlet, from->outlet);
	from->id = to->id;
}

struct wire *wires_trace(const struct survey *survey)
{
	const struct interface *all = survey->interfaces;
	unsigned count = survey->interface_count;
	struct wire *wires = calloc(count + 1, sizeof(*wires));

	if (!wires)
		return NULL;
	for (unsigned i = 0; i < count; i++)
		wires[i] = (struct wire){i, own_outlet(survey, &all[i])};
	for (unsigned i = 0; i < count; i++) {
		for (unsigned other = 0; other < count; other++) {
			if (shares_wire(&all[i], &all[other]))
				join(wires, i, other);
		}
	}
	for (unsigned i = 0; i < count; i++)
		wires[i] = wires[root_of(wires, i)];
	return wires;
}
