/* For the tests' library, which takes its origins from the environment and logs each crossing. */
#include <limits.h>
#include <stdlib.h>

#include "plugin/util/log.h"
#include "plugin/util/parse.h"
#include "tests/origins/origins.h"

static unsigned read_number(const char *variable, int most)
{
	const char *text = getenv(variable);
	int number = 0;

	if (text && !integer_parse(text, 0, most, &number))
		abort();
	return (unsigned)number;
}

__attribute__((constructor)) static void read_origins(void)
{
	origins.bits = read_number("TEST_ORIGIN_BITS", 32);
	origins.lead = read_number("TEST_ORIGIN_LEAD", INT_MAX);
}

void origins_note_crossing(enum origin_counter counter)
{
	log_info("%s crossed 2^%u", origin_counter_name(counter), origins.bits);
}
