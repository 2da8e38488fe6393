#include "plugin/transport/address.h"

#include <arpa/inet.h>

#include "plugin/transport/verbs/address.h"
#include "plugin/util/log.h"

void address_describe(const struct address *address, char *text, size_t size)
{
	const struct sockaddr_in *v4 = (const void *)address->bytes;
	const struct sockaddr_in6 *v6 = (const void *)address->bytes;
	struct line line = {0};

	if (address->size == sizeof(*v4) && v4->sin_family == AF_INET) {
		inet_ntop(AF_INET, &v4->sin_addr, line.s, sizeof(line.s));
	} else if (address->size == sizeof(*v6) && v6->sin6_family == AF_INET6) {
		inet_ntop(AF_INET6, &v6->sin6_addr, line.s, sizeof(line.s));
	} else if (verbs_address_is_valid(address->bytes, address->size)) {
		port_address_describe(&line, (const void *)address->bytes);
	} else if (address->size > 3 && memcmp(address->bytes, "fi_", 3) == 0) {
		line_add(&line, "%.*s", address->size, (const char *)address->bytes);
	} else {
		for (unsigned i = 0; i < address->size; i++)
			line_add(&line, "%02x", address->bytes[i]);
	}
	copy_printable(text, size, *line.s ? line.s : "unknown", SIZE_MAX);
}
