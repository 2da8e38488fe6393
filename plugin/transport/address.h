#pragma once

#include "plugin/util/cursor.h"

enum { ADDRESS_BYTES_MAX = 56 };

/* An endpoint's name as its provider gives it. Bytes past its size are zero. */
struct address {
	_Alignas(8) uint8_t bytes[ADDRESS_BYTES_MAX];
	uint8_t size; /* 0 for none */
};

static inline void cursor_put_address(struct cursor *cursor, const struct address *address)
{
	cursor_put_byte(cursor, address->size);
	cursor_put(cursor, address->bytes, address->size);
}

static inline void cursor_get_address(struct cursor *cursor, struct address *address)
{
	uint8_t size = cursor_get_byte(cursor);

	cursor->overrun |= size > ADDRESS_BYTES_MAX;
	*address = (struct address){.size = cursor->overrun ? 0 : size};
	cursor_get(cursor, address->bytes, address->size);
}

/* AF_INET or AF_INET6 for a socket address, and otherwise AF_UNSPEC. */
int address_ip_family(const struct address *address);
/* For a socket address: the IP address within it, and its size. */
const uint8_t *address_ip_bytes(const struct address *address, size_t *size);
/* Whether two socket addresses are of one family, and begin with the same `bits`. */
bool address_shares_prefix(const struct address *a, const struct address *b, unsigned bits);
/* For people: an IP address without its port, an InfiniBand LID, or else the bytes. */
void address_describe(const struct address *address, char *text, size_t size);
