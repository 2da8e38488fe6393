#include "plugin/transport/verbs/address.h"

#include <arpa/inet.h>

#include "plugin/transport/verbs/gid.h"
#include "plugin/transport/verbs/port.h"

/* EFA's addresses have the same size, and begin with the 0xfe of a link-local GID. */
bool verbs_address_is_valid(const void *bytes, size_t size)
{
	struct port_address port;

	if (size != sizeof(struct verbs_address))
		return false;
	memcpy(&port, bytes, sizeof(port));
	if (port.mtu < IBV_MTU_256 || port.mtu > IBV_MTU_4096)
		return false;
	return port.link_layer == IBV_LINK_LAYER_ETHERNET
		       ? port.roce_version <= 2
		       : port.link_layer == IBV_LINK_LAYER_INFINIBAND && !port.roce_version;
}

void port_address_describe(struct line *line, const struct port_address *address)
{
	char ip[INET6_ADDRSTRLEN];

	if (address->link_layer == IBV_LINK_LAYER_INFINIBAND)
		line_add(line, "LID %u", address->lid);
	else if (gid_is_ipv4(&address->gid))
		line_add(line, "%s", inet_ntop(AF_INET, &address->gid.raw[12], ip, sizeof(ip)));
	else
		line_add(line, "%s", inet_ntop(AF_INET6, address->gid.raw, ip, sizeof(ip)));
}
