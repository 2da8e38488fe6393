#include "tests/support/pattern.h"

#include <string.h>

/*
 * A message is endless noise, entered at a place of its own. The period is prime, so that a stripe
 * in the wrong place shows. Using memcpy and memcmp keeps this quick under the sanitizers.
 */
enum { PERIOD = 65521, MESSAGE_STRIDE = 7919, POISON = 0xff };

static unsigned char noise[2 * PERIOD];

__attribute__((constructor)) static void make_noise(void)
{
	uint64_t state = 1;

	for (size_t i = 0; i < PERIOD; i++) {
		state = state * UINT64_C(6364136223846793005) + 1;
		noise[i] = noise[PERIOD + i] = (unsigned char)((state >> 40) % POISON);
	}
}

static const unsigned char *period_of(uint64_t message)
{
	return noise + message * MESSAGE_STRIDE % PERIOD;
}

static size_t at_most_a_period(size_t size)
{
	return size < PERIOD ? size : PERIOD;
}

void pattern_fill(void *buffer, size_t size, uint64_t message)
{
	for (size_t at = 0; at < size; at += PERIOD)
		memcpy((char *)buffer + at, period_of(message), at_most_a_period(size - at));
}

size_t pattern_matching(const void *buffer, size_t size, uint64_t message)
{
	const unsigned char *bytes = buffer;
	const unsigned char *expected = period_of(message);
	size_t at = 0;

	while (at < size && !memcmp(bytes + at, expected, at_most_a_period(size - at)))
		at += at_most_a_period(size - at);
	while (at < size && bytes[at] == expected[at % PERIOD])
		at++;
	return at;
}

void poison_fill(void *buffer, size_t size)
{
	memset(buffer, POISON, size);
}

/* Most of a receive's room stays poison, and a sanitizer would spend the test's time on that. */
__attribute__((no_sanitize("address", "thread", "undefined"))) bool
poison_intact(const void *buffer, size_t size)
{
	typedef uint64_t __attribute__((may_alias, aligned(1))) word;
	const unsigned char *bytes = buffer;
	uint64_t common = UINT64_MAX;
	size_t at = 0;

	_Static_assert(POISON == 0xff, "poison is what survives an AND");
	for (; at + sizeof(word) <= size; at += sizeof(word))
		common &= *(const word *)(bytes + at);
	while (at < size && bytes[at] == POISON)
		at++;
	return common == UINT64_MAX && at == size;
}
