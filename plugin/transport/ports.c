#include "plugin/transport/ports.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "plugin/util/sysfs.h"

#define AMAZON_PCI_VENDOR "0x1d0f"

/* The device's name is the first part of the path that varies. */
static const struct family {
	const char *states;
	const char *active;
	const char *provider;
} families[] = {
	{"/sys/class/infiniband/*/ports/*/state", "4: ACTIVE", "verbs"},
	{"/sys/class/cxi/*/device/net/*/operstate", "up", "cxi"},
};

static struct active_port describe(const struct family *family, const char *path)
{
	struct active_port port = {.provider = family->provider};
	const char *name = path + strcspn(family->states, "*");

	snprintf(port.device, sizeof(port.device), "%.*s", (int)strcspn(name, "/"), name);
	if (!strcmp(sysfs_read("/sys/class/infiniband/%s/device/vendor", port.device).text,
		    AMAZON_PCI_VENDOR))
		port.provider = "efa";
	return port;
}

static unsigned add_family(const struct family *family, struct active_port *ports, unsigned count)
{
	glob_t found = {0};

	glob(family->states, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc && count < ACTIVE_PORTS_MAX; i++) {
		if (strcmp(sysfs_read("%s", found.gl_pathv[i]).text, family->active) != 0)
			continue;
		ports[count] = describe(family, found.gl_pathv[i]);
		count += !count || strcmp(ports[count].device, ports[count - 1].device) != 0;
	}
	globfree(&found);
	return count;
}

unsigned ports_list_active(struct active_port ports[ACTIVE_PORTS_MAX])
{
	return add_family(&families[1], ports, add_family(&families[0], ports, 0));
}

bool port_has_device_file(const struct active_port *port)
{
	glob_t found = {0};
	bool any = !glob(strcmp(port->provider, "cxi") ? "/dev/infiniband/uverbs*" : "/dev/cxi*", 0,
			 NULL, &found);

	globfree(&found);
	return any;
}
