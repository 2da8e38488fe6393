#include "tests/sim/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/sim/serial.h"
#include "tests/sim/world.h"

struct report *report;

void report_line(const char *format, ...)
{
	va_list arguments;

	printf("%10.6f  ", to_seconds(world.now - world.began));
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
}

void origins_note_crossing(enum origin_counter counter)
{
	SERIALIZE();
	report->crossed[counter] |= UINT64_C(1) << origins.bits;
}

void violate(enum invariant invariant, const char *format, ...)
{
	SERIALIZE();
	va_list arguments;

	report->broken = invariant;
	va_start(arguments, format);
	vsnprintf(report->detail, sizeof(report->detail), format, arguments);
	va_end(arguments);
	tell("%s: %s", invariant_name(invariant), report->detail);
	/* So that libFuzzer keeps the input. */
	if (report->form == FORM_FORGED) {
		fprintf(stderr, "%s: %s\n", invariant_name(invariant), report->detail);
		abort();
	}
	/* The plugin's destructor would wait for a lock that the interrupted call holds. */
	_exit(1);
}
