#include "tools/check/interface.h"

#include <arpa/inet.h>
#include <glob.h>
#include <ifaddrs.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "plugin/util/parse.h"

static struct text sysfs_path(const char *interface, const char *file)
{
	return text_format("/sys/class/net/%.*s/%s", (int)strcspn(interface, ":"), interface, file);
}

/* An RDMA device stands for the network interface on the same port, if there is one. */
static struct text interface_of(const char *rail)
{
	struct text name = rail_setting_name(rail);
	glob_t found;

	if (!access(sysfs_path(name.s, "").s, F_OK) ||
	    glob(text_format("/sys/class/infiniband/%s/device/net/*", name.s).s, 0, NULL, &found))
		return name;
	name = text_safe(basename(found.gl_pathv[0]), SIZE_MAX);
	globfree(&found);
	return name;
}

static uint32_t mtu_of(const char *interface)
{
	FILE *file = fopen(sysfs_path(interface, "mtu").s, "re");
	char line[32] = "";
	int mtu = 0;

	if (!file)
		return 0;
	if (fgets(line, sizeof(line), file))
		integer_parse(trim(line), 0, INT32_MAX, &mtu);
	fclose(file);
	return (uint32_t)mtu;
}

static enum attachment attachment_of(const char *interface)
{
	char device[PATH_MAX];

	if (!access(sysfs_path(interface, "bridge").s, F_OK))
		return ATTACHED_AS_BRIDGE;
	if (!realpath(sysfs_path(interface, "device").s, device))
		return ATTACHED_NOWHERE;
	return strstr(device, "/usb") && !strstr(device, "/virtual/") ? ATTACHED_BY_USB
								      : ATTACHED_BY_BUS;
}

static const uint8_t *bytes_of(const struct sockaddr *address, int family)
{
	if (family == AF_INET)
		return (const uint8_t *)&((const struct sockaddr_in *)address)->sin_addr;
	return (const uint8_t *)&((const struct sockaddr_in6 *)address)->sin6_addr;
}

static void take_address(struct rail_profile *rail, const struct ifaddrs *entry)
{
	int family = entry->ifa_addr->sa_family;
	size_t size = family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
	const uint8_t *address = bytes_of(entry->ifa_addr, family);
	const uint8_t *mask = bytes_of(entry->ifa_netmask, family);
	uint8_t network[sizeof(struct in6_addr)];
	char text[INET6_ADDRSTRLEN];
	uint8_t bits = 0;

	for (size_t i = 0; i < size; i++) {
		network[i] = address[i] & mask[i];
		bits += (uint8_t)__builtin_popcount(mask[i]);
	}
	inet_ntop(family, address, rail->address, sizeof(rail->address));
	snprintf(rail->subnet, sizeof(rail->subnet), "%s/%u",
		 inet_ntop(family, network, text, sizeof(text)), bits);
}

/* As the plugin chooses: IPv4, or else an IPv6 address that is not link-local. */
static int merit(const struct ifaddrs *entry)
{
	const struct sockaddr_in6 *address = (const struct sockaddr_in6 *)entry->ifa_addr;

	if (!address || !entry->ifa_netmask)
		return 0;
	if (entry->ifa_addr->sa_family == AF_INET)
		return 2;
	return entry->ifa_addr->sa_family == AF_INET6 &&
	       !IN6_IS_ADDR_LINKLOCAL(&address->sin6_addr);
}

void interface_describe(struct rail_profile *rail)
{
	struct text interface = interface_of(rail->name);
	struct ifaddrs *all;
	int best = 0;

	rail->mtu = mtu_of(interface.s);
	rail->attachment = (uint8_t)attachment_of(interface.s);
	if (getifaddrs(&all))
		return;
	for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
		if (!strcmp(entry->ifa_name, interface.s) && merit(entry) > best) {
			best = merit(entry);
			take_address(rail, entry);
		}
	}
	freeifaddrs(all);
}
