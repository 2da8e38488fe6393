#include "tests/support/pattern.h"

#include <string.h>

void poison_fill(void *buffer, size_t size)
{
	memset(buffer, PATTERN_POISON, size);
}

/* Most of a receive's room stays poison, and a sanitizer would spend the test's time on that. */
__attribute__((no_sanitize("address", "thread", "undefined"))) bool
poison_intact(const void *buffer, size_t size)
{
	typedef uint64_t __attribute__((may_alias, aligned(1))) word;
	const unsigned char *bytes = buffer;
	uint64_t common = UINT64_MAX;
	size_t at = 0;

	_Static_assert(PATTERN_POISON == 0xff, "poison is what survives an AND");
	for (; at + sizeof(word) <= size; at += sizeof(word))
		common &= *(const word *)(bytes + at);
	while (at < size && bytes[at] == PATTERN_POISON)
		at++;
	return common == UINT64_MAX && at == size;
}
