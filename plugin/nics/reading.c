#include "plugin/nics/reading.h"

#include <dirent.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/nics/ethtool.h"
#include "plugin/nics/pcie.h"
#include "printable.h"

/* The numbers that a port's `state` and `phys_state` begin with. */
enum { PORT_DOWN = 1, PORT_INIT, PORT_ARMED, PORT_ACTIVE, PORT_ACTIVE_DEFER };
enum { PHYSICAL_DISABLED = 3 };

struct nic_name nic_name_of_rail(const char *rail)
{
	struct nic_name name = {0};
	const size_t suffix = strlen(EFA_RAIL_SUFFIX);
	size_t length = strcspn(rail, ":#");

	if (rail[length] == ':')
		name.port = (uint8_t)strtoul(rail + length + 1, NULL, 10);
	if (length > suffix && !strncmp(rail + length - suffix, EFA_RAIL_SUFFIX, suffix))
		length -= suffix;
	if (*rail != '.' && !strchr(rail, '/'))
		copy_printable(name.device, sizeof(name.device), rail, length);
	return name;
}

bool device_is_efa(const struct file_path *device)
{
	return !strcmp(file_read(device, "device/vendor").s, "0x1d0f");
}

static bool read_aer_total(const struct file_path *function, const char *name, uint64_t *total)
{
	struct file_text text = file_read(function, name);
	const char *line = strstr(text.s, "TOTAL_ERR_");
	const char *gap = line ? strchr(line, ' ') : NULL;

	return gap && number_parse(gap + 1, total);
}

static void read_sources(enum source_home home, struct file_path directory,
			 struct source_values *values)
{
	for (unsigned i = 0; i < nic_source_count; i++) {
		const char *name = nic_sources[i].name;
		uint64_t value;

		if (nic_sources[i].home == home &&
		    (home == HOME_AER ? read_aer_total(&directory, name, &value)
				      : file_read_number(&directory, name, &value)))
			source_set(values, i, value);
	}
}

static void read_pcie(const struct file_path *class_device, struct nic_reading *reading)
{
	struct file_path function = pcie_function(class_device);

	reading->link.pcie = pcie_read_link(&function);
	read_sources(HOME_AER, function, &reading->sources);
}

static void read_interface_counters(const struct file_path *interface, struct source_values *values)
{
	uint64_t index;

	read_sources(HOME_INTERFACE, *interface, values);
	if (file_exists(interface, "device") && file_read_number(interface, "ifindex", &index))
		ethtool_read(strrchr(interface->s, '/') + 1, index, values);
}

static bool is_set_down(const struct file_path *interface)
{
	struct file_text flags = file_read(interface, "flags");

	return *flags.s && !(strtoul(flags.s, NULL, 16) & IFF_UP);
}

/* `operstate` can lag a second behind `carrier`. */
static enum nic_state interface_state(const struct file_path *interface)
{
	uint64_t carrier;

	if (is_set_down(interface))
		return NIC_DISABLED;
	if (!file_read_number(interface, "carrier", &carrier))
		return NIC_STATE_UNKNOWN;
	return carrier ? NIC_UP : NIC_DOWN;
}

static void read_interface(const struct file_path *interface, struct nic_reading *reading)
{
	struct nic_link *link = &reading->link;
	uint64_t mbps;

	link->kind = NIC_ETHERNET;
	link->state = (uint8_t)interface_state(interface);
	if (link->state == NIC_UP && file_read_number(interface, "speed", &mbps) &&
	    mbps < INT32_MAX)
		link->mbps = (uint32_t)mbps;
	read_interface_counters(interface, &reading->sources);
	read_pcie(interface, reading);
}

/* A RoCE port that has merely lost its carrier also calls itself disabled. */
static enum nic_state port_state(const struct file_path *port, enum nic_kind kind)
{
	switch (strtol(file_read(port, "state").s, NULL, 10)) {
	case PORT_ACTIVE:
	case PORT_ACTIVE_DEFER:
		return NIC_UP;
	case PORT_INIT:
	case PORT_ARMED:
		return NIC_INITIALIZING;
	case PORT_DOWN:
		if (kind == NIC_INFINIBAND &&
		    strtol(file_read(port, "phys_state").s, NULL, 10) == PHYSICAL_DISABLED)
			return NIC_DISABLED;
		return NIC_DOWN;
	default:
		return NIC_STATE_UNKNOWN;
	}
}

static unsigned main_port(const struct file_path *device)
{
	for (unsigned number = 1; number <= NIC_PORTS_MAX; number++) {
		struct file_path port = file_path("%s/ports/%u", device->s, number);

		if (port_state(&port, NIC_KIND_UNKNOWN) == NIC_UP)
			return number;
	}
	return 1;
}

/* "400 Gb/sec (4X NDR)". A port without a link shows a rate too, which means nothing. */
static void read_rate(const struct file_path *port, struct nic_link *link)
{
	struct file_text rate = file_read(port, "rate");
	const char *width = strchr(rate.s, '(');

	link->mbps = tenths_parse(rate.s) * 100;
	/* The other kinds make up a width that gives their rate. */
	if (width && link->kind == NIC_INFINIBAND)
		link->lanes = (uint8_t)strtoul(width + 1, NULL, 10);
}

/* Empty where a container hides it. The oldest is the port's own, and not a representor. */
static struct file_path interface_of_port(const struct file_path *device, unsigned port)
{
	struct file_path all = file_path("%s/device/net", device->s), found = {""};
	DIR *directory = opendir(all.s);
	uint64_t oldest = UINT64_MAX, index, from_zero;

	if (!directory)
		return found;
	for (const struct dirent *entry; (entry = readdir(directory));) {
		struct file_path one = file_path("%s/%s", all.s, entry->d_name);

		if (file_read_number(&one, "ifindex", &index) && index < oldest &&
		    file_read_number(&one, "dev_port", &from_zero) && from_zero + 1 == port) {
			oldest = index;
			found = one;
		}
	}
	closedir(directory);
	return found;
}

static enum nic_kind port_kind(const struct file_path *device, const struct file_path *port)
{
	struct file_text layer = file_read(port, "link_layer");

	if (device_is_efa(device))
		return NIC_EFA;
	if (!strcmp(layer.s, "InfiniBand"))
		return NIC_INFINIBAND;
	return strcmp(layer.s, "Ethernet") ? NIC_KIND_UNKNOWN : NIC_ROCE;
}

static void read_port(const struct file_path *device, unsigned number, struct nic_reading *reading)
{
	struct file_path port = file_path("%s/ports/%u", device->s, number), interface = {""};
	struct nic_link *link = &reading->link;

	link->kind = (uint8_t)port_kind(device, &port);
	link->state = (uint8_t)port_state(&port, link->kind);
	if (link->state == NIC_UP)
		read_rate(&port, link);
	if (link->kind == NIC_ROCE)
		interface = interface_of_port(device, number);
	if (link->state == NIC_DOWN && is_set_down(&interface))
		link->state = NIC_DISABLED;
	/* Both tell of the same cable, which must not be counted twice. */
	if (*interface.s)
		read_interface_counters(&interface, &reading->sources);
	else
		read_sources(HOME_PORT, file_path("%s/counters", port.s), &reading->sources);
	read_sources(HOME_DRIVER, file_path("%s/hw_counters", port.s), &reading->sources);
	read_pcie(device, reading);
}

void nic_read(const char *sysfs, struct nic_name *name, struct nic_reading *reading)
{
	struct file_path device = file_path("%s/class/infiniband/%s", sysfs, name->device);
	struct file_path interface = file_path("%s/class/net/%s", sysfs, name->device);

	*reading = (struct nic_reading){.link.state = NIC_ABSENT};
	if (!*name->device)
		return;
	if (file_exists(&device, "ports")) {
		name->port = name->port ?: main_port(&device);
		read_port(&device, name->port, reading);
	} else if (file_exists(&interface, ".")) {
		read_interface(&interface, reading);
	}
}
