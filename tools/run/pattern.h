/* Payloads that tell one message, and one place in it, from another. The tests use them too. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* No payload contains this byte, so it can mark memory that none may reach. */
enum { PATTERN_POISON = 0xff };

void pattern_fill(void *buffer, size_t size, uint64_t message);
/* The offset of the first wrong byte, or `size` if there is none. */
size_t pattern_matching(const void *buffer, size_t size, uint64_t message);

static inline bool pattern_holds(const void *buffer, size_t size, uint64_t message)
{
	return pattern_matching(buffer, size, message) == size;
}
