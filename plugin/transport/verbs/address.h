/* Knows the bytes of a `struct verbs_address` from other back ends', and prints them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "plugin/util/log.h"

struct port_address;

bool verbs_address_is_valid(const void *bytes, size_t size);
/* An IP address on RoCE, and the LID on InfiniBand. A `struct verbs_address` begins with one. */
void port_address_describe(struct line *line, const struct port_address *address);
