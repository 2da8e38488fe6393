#include "tests/unit/machine.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "plugin/topology/down.h"
#include "plugin/topology/grouping.h"
#include "plugin/topology/standby.h"
#include "plugin/transport/verbs/port.h"
#include "plugin/util/settings.h"
#include "tests/support/suite.h"

enum { PARTS_MAX = 128, PATH_BYTES = 256, GIGABYTE_MBPS = 8000 };

static struct machine {
	FILE *xml;
	const char *next; /* in the drawing */
	const struct provider *provider;
	unsigned last_bus, socket_count, gpu_count;
	char gpus[PARTS_MAX][PCI_ADDRESS_BYTES];
	char paths[PARTS_MAX][PATH_BYTES];
	struct verbs_nic ports[PARTS_MAX]; /* they tell a NIC's place, wherever it is listed */
	struct nic nics[PARTS_MAX];
	struct catalog catalog;
} machine;

static void add_nic(char kind, const char *path)
{
	unsigned place = machine.catalog.found.count++;
	struct nic *nic = &machine.nics[place];

	*nic = (struct nic){.provider = machine.provider,
			    .back_end_data = &machine.ports[place],
			    .speed_mbps = kind == 'm' ? SLOW_NIC_MBPS : NIC_MBPS,
			    .roce = kind == 'e',
			    .down = kind == 'x' || kind == 'q'};
	snprintf(nic->name, sizeof(nic->name), "nic%u", place);
	if (path)
		nic->pci_path = memcpy(machine.paths[place], path, strlen(path) + 1);
}

static unsigned place_of(const struct rail_spec *rail)
{
	return (unsigned)(verbs_nic(rail->nic) - machine.ports);
}

static void add_function(char kind, const char *above, unsigned bus, unsigned function)
{
	const char *type = kind == 'G'	 ? "0302 [10de:2330]"
			   : kind == 'S' ? "0680 [10de:22a3]"
			   : kind == 'E' ? "0200 [1d0f:ec20]"
			   : kind == 'V' ? "0300 [1a03:2000]"
					 : "0207 [15b3:1021]";
	struct line path = {0};

	line_add(&path, "%s/0000:%02x:00.%u", above, bus, function);
	fprintf(machine.xml,
		"<object type=\"PCIDev\" pci_busid=\"%s\" pci_type=\"%s [0000:0000] 00\" "
		"pci_link_speed=\"%d\"/>\n",
		basename(path.s), type, NIC_LINK_MBPS / GIGABYTE_MBPS * (kind == 'w' ? 2 : 1));
	if (kind == 'G')
		copy_printable(machine.gpus[machine.gpu_count++], PCI_ADDRESS_BYTES,
			       basename(path.s), SIZE_MAX);
	else if (islower(kind))
		add_nic(kind, path.s);
}

/* Returns the bus below it, and extends the path. */
static unsigned open_bridge(struct line *path, unsigned bus, unsigned slot)
{
	unsigned below = ++machine.last_bus;

	line_add(path, "/0000:%02x:%02x.0", bus, slot);
	fprintf(machine.xml,
		"<object type=\"Bridge\" bridge_type=\"1-1\" depth=\"1\" "
		"bridge_pci=\"0000:[%02x-%02x]\" pci_busid=\"%s\" "
		"pci_type=\"0604 [1000:c030] [0000:0000] 00\" pci_link_speed=\"0\">\n",
		below, below, basename(path->s));
	return below;
}

static void close_object(void)
{
	fputs("</object>\n", machine.xml);
}

/* Each part hangs from a port of its own, and a switch has one more on its upper side. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the drawing */
static void add_ports(const struct line *above, unsigned bus)
{
	for (unsigned slot = 0; !strchr(")]|", *machine.next); slot++) {
		struct line path = *above;
		char kind = *machine.next++;

		if (kind == 'r') {
			add_nic(kind, NULL);
			continue;
		}

		unsigned below = open_bridge(&path, bus, slot);

		if (kind == '(') {
			add_ports(&path, open_bridge(&path, below, 0));
			close_object();
		} else {
			add_function(kind, path.s, below, 0);
			for (unsigned port = 1; strchr("pq", *machine.next); port++)
				add_function(*machine.next++, path.s, below, port);
		}
		close_object();
	}
	machine.next++;
}

static void open_object(const char *type, unsigned index, unsigned set)
{
	fprintf(machine.xml,
		"<object type=\"%s\" os_index=\"%u\" cpuset=\"0x%x\" complete_cpuset=\"0x%x\" "
		"nodeset=\"0x%x\" complete_nodeset=\"0x%x\">\n",
		type, index, set, set, set, set);
}

static void add_root_complex(void)
{
	unsigned bus = ++machine.last_bus;
	struct line path = {0};

	fprintf(machine.xml,
		"<object type=\"Bridge\" bridge_type=\"0-1\" depth=\"0\" "
		"bridge_pci=\"0000:[%02x-%02x]\">\n",
		bus, bus);
	line_add(&path, "/sys/devices/pci0000:%02x", bus);
	add_ports(&path, bus);
	close_object();
}

static void add_socket(void)
{
	unsigned index = machine.socket_count++;

	open_object("Package", index, 1U << index);
	open_object("NUMANode", index, 1U << index);
	close_object();
	open_object("PU", index, 1U << index);
	close_object();
	do
		add_root_complex();
	while (machine.next[-1] == '|');
	close_object();
}

struct catalog *machine_describe(const char *drawing, const char *provider)
{
	unsigned sockets = 0;
	struct line path = {0};

	if (machine.xml)
		fclose(machine.xml);
	free(machine.catalog.spare.nics);
	machine = (struct machine){.xml = fdopen(memfd_create("machine", 0), "w"),
				   .next = drawing,
				   .provider = providers,
				   .catalog.found.nics = machine.nics};
	while (strcmp(machine.provider->name, provider) != 0)
		machine.provider++;
	for (const char *part = drawing; *part; part++)
		sockets += *part == '[';

	fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
	      "<!DOCTYPE topology SYSTEM \"hwloc2.dtd\">\n<topology version=\"2.0\">\n",
	      machine.xml);
	open_object("Machine", 0, (1U << sockets) - 1);
	while (*machine.next++ == '[')
		add_socket();
	fputs("</object>\n</topology>\n", machine.xml);
	ck_assert_int_eq(fflush(machine.xml), 0);

	line_add(&path, "/proc/self/fd/%d", fileno(machine.xml));
	setenv("HWLOC_XMLFILE", path.s, 1);
	return &machine.catalog;
}

void machine_form_devices(struct catalog *catalog)
{
	settings_load();
	ck_assert(down_ports_sift(catalog));
	ck_assert_msg(grouping_form(catalog, machine.provider), "%s", catalog->error.s);
	catalog->provider = machine.provider;
	standbys_choose(catalog->devices, catalog->device_count);
}

struct catalog *machine_with_devices(const char *drawing)
{
	struct catalog *catalog = machine_describe(drawing, "verbs");

	machine_form_devices(catalog);
	return catalog;
}

const char *machine_devices(const struct catalog *catalog)
{
	static struct line line;

	line = (struct line){0};
	for (unsigned d = 0; d < catalog->device_count; d++) {
		const struct device *device = &catalog->devices[d];

		for (unsigned r = 0; r < device->rail_count; r++)
			line_add(&line, r ? "+%u" : " %u", place_of(&device->rails[r]));
		for (unsigned gpu = 0; gpu < machine.gpu_count; gpu++) {
			if (strcmp(machine.gpus[gpu], device_anchor(device)->site.gpu) == 0)
				line_add(&line, "@%u", gpu);
		}
	}
	return line.s + 1;
}

const char *machine_standbys(const struct catalog *catalog)
{
	static struct line line;

	line = (struct line){0};
	for (unsigned d = 0; d < catalog->device_count; d++) {
		const struct device *device = &catalog->devices[d];

		line_add(&line, device->standby_count ? " " : " -");
		for (unsigned s = 0; s < device->standby_count; s++)
			line_add(&line, s ? ",%u" : "%u",
				 place_of(&device->rails[device->rail_count + s]));
	}
	return line.s + 1;
}
