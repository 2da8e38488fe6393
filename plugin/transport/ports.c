#include "plugin/transport/ports.h"

#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/util/parse.h"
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
	const char *number = strstr(name, "/ports/");

	snprintf(port.device, sizeof(port.device), "%.*s", (int)strcspn(name, "/"), name);
	if (number)
		port.number = (unsigned)strtoul(number + strlen("/ports/"), NULL, 10);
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
		ports[count++] = describe(family, found.gl_pathv[i]);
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

/* Sysfs says "400 Gb/sec (4X NDR)", and knows rates that the libraries do not. */
uint32_t port_speed_mbps(const char *device, unsigned port)
{
	struct sysfs_value rate =
		sysfs_read("/sys/class/infiniband/%s/ports/%u/rate", device, port);
	int gbps = DEFAULT_SPEED_MBPS / 1000;

	rate.text[strspn(rate.text, "0123456789")] = '\0';
	integer_parse(rate.text, 1, INT_MAX / 64 / 1000, &gbps);
	return (uint32_t)gbps * 1000;
}

/* NCCL wants a PCI function's own directory, and a virtio or USB device lies below that. */
char *pci_function_of(const char *path_format, ...)
{
	char link[PATH_MAX];
	va_list arguments;

	va_start(arguments, path_format);
	vsnprintf(link, sizeof(link), path_format, arguments);
	va_end(arguments);

	char *path = realpath(link, NULL);

	for (char *last; path && (last = strrchr(path, '/')); *last = '\0') {
		if (fnmatch("/????*:??:??.[0-7]", last, 0) == 0)
			return path;
	}
	free(path);
	return NULL;
}
