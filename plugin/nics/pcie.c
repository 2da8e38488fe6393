#include "plugin/nics/pcie.h"

#include "plugin/util/numbers.h"

enum { LANES_MOST = 32, LINKS_MOST = 6 };

struct file_path pcie_function(const struct file_path *class_device)
{
	/* A virtio device lies one level below its function. */
	static const char *const ways[] = {"device", "device/.."};

	for (size_t i = 0; i < COUNT_OF(ways) && file_exists(class_device, "device"); i++) {
		struct file_path function = file_path("%s/%s", class_device->s, ways[i]);

		if (file_exists(&function, "config"))
			return function;
	}
	return (struct file_path){""};
}

static uint16_t read_speed(const struct file_path *function, const char *name)
{
	uint32_t tenths = tenths_parse(file_read(function, name).s);

	return tenths <= UINT16_MAX ? (uint16_t)tenths : 0;
}

/* Virtual functions say 0 or 255, and a function that has left the bus says 63. */
static uint8_t read_lanes(const struct file_path *function, const char *name)
{
	uint64_t lanes;

	return file_read_number(function, name, &lanes) && lanes <= LANES_MOST ? (uint8_t)lanes : 0;
}

/* A fast card in a slower slot is as the machine was built, and no fault. */
static struct pcie_link read_link(const struct file_path *lower)
{
	struct pcie_link link = {
		.speed = read_speed(lower, "current_link_speed"),
		.most_speed = read_speed(lower, "max_link_speed"),
		.lanes = read_lanes(lower, "current_link_width"),
		.most_lanes = read_lanes(lower, "max_link_width"),
	};
	uint16_t slot_speed = read_speed(lower, "../max_link_speed");
	uint8_t slot_lanes = read_lanes(lower, "../max_link_width");

	if (!link.speed || !link.most_speed || !link.lanes || !link.most_lanes)
		return (struct pcie_link){0};
	/* A hypervisor's slot may claim less than the card behind it runs at. */
	if (slot_speed)
		link.most_speed = MAX(MIN(link.most_speed, slot_speed), link.speed);
	if (slot_lanes)
		link.most_lanes = MAX(MIN(link.most_lanes, slot_lanes), link.lanes);
	return link;
}

struct pcie_link pcie_read_link(const struct file_path *function)
{
	struct pcie_link own = read_link(function), link = own;
	struct file_path lower = *function;

	/* Two levels up is a switch's upstream port, which is the lower end of the next link. */
	for (unsigned i = 1; link.speed && !pcie_is_degraded(&link) && i < LINKS_MOST; i++) {
		lower = file_path("%s/../..", lower.s);
		link = read_link(&lower);
	}
	return pcie_is_degraded(&link) ? link : own;
}
