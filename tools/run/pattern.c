#include "tools/run/pattern.h"

#include <string.h>

/*
 * A message is endless noise, entered at a place of its own. The period is prime, so that a stripe
 * in the wrong place shows. Using memcpy and memcmp keeps this quick under the sanitizers.
 */
enum { PERIOD = 65521, MESSAGE_STRIDE = 7919 };

static unsigned char noise[2 * PERIOD];

__attribute__((constructor)) static void make_noise(void)
{
	uint64_t state = 1;

	for (size_t i = 0; i < PERIOD; i++) {
		state = state * UINT64_C(6364136223846793005) + 1;
		noise[i] = noise[PERIOD + i] = (unsigned char)((state >> 40) % PATTERN_POISON);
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
