#include "plugin/transport/address.h"

#include <arpa/inet.h>

#include "plugin/transport/verbs/address.h"
#include "plugin/util/log.h"

int address_ip_family(const struct address *address)
{
	int family = ((const struct sockaddr *)address->bytes)->sa_family;

	if (family == AF_INET && address->size == sizeof(struct sockaddr_in))
		return family;
	return family == AF_INET6 && address->size == sizeof(struct sockaddr_in6) ? family
										  : AF_UNSPEC;
}

const uint8_t *address_ip_bytes(const struct address *address, size_t *size)
{
	const struct sockaddr_in *v4 = (const void *)address->bytes;
	const struct sockaddr_in6 *v6 = (const void *)address->bytes;

	*size = v4->sin_family == AF_INET ? sizeof(v4->sin_addr) : sizeof(v6->sin6_addr);
	return v4->sin_family == AF_INET ? (const uint8_t *)&v4->sin_addr : v6->sin6_addr.s6_addr;
}

bool address_shares_prefix(const struct address *a, const struct address *b, unsigned bits)
{
	size_t size;
	const uint8_t *left = address_ip_bytes(a, &size), *right = address_ip_bytes(b, &size);

	if (address_ip_family(a) != address_ip_family(b))
		return false;
	for (unsigned bit = 0; bit < MIN(bits, 8 * size); bit++) {
		if ((left[bit / 8] ^ right[bit / 8]) & 0x80 >> bit % 8)
			return false;
	}
	return true;
}

void address_describe(const struct address *address, char *text, size_t size)
{
	const struct sockaddr_in *v4 = (const void *)address->bytes;
	const struct sockaddr_in6 *v6 = (const void *)address->bytes;
	struct line line = {0};

	if (address_ip_family(address) == AF_INET) {
		inet_ntop(AF_INET, &v4->sin_addr, line.s, sizeof(line.s));
	} else if (address_ip_family(address) == AF_INET6) {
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
