/*
 * reporter [warn|info RAIL OPERATION ERROR VENDOR_CODE VENDOR_TEXT]...: hands each error to the
 * plugin's observers as a rail does, and prints the log. No provider gives a chosen text on demand.
 */
#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "plugin/telemetry/observe.h"
#include "plugin/util/settings.h"

enum { WORDS_OF_AN_ERROR = 6 };

__attribute__((format(printf, 5, 6))) static void
print_log(int level, unsigned long flags, const char *file, int line, const char *format, ...)
{
	va_list arguments;

	(void)flags, (void)file, (void)line;
	fputs(level == NCCL_LOG_WARN ? "WARN " : "INFO ", stdout);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
}

static void report(char **words)
{
	int error = (int)strtol(words[3], NULL, 10);

	observe_provider_error(
		&(struct provider_error){.comm = 0xabc,
					 .rail = words[1],
					 .operation = words[2],
					 .error = error,
					 .error_text = strerror(error),
					 .vendor_code = (int)strtol(words[4], NULL, 10),
					 .vendor_text = *words[5] ? words[5] : NULL},
		!strcmp(words[0], "warn"));
}

int main(int argc, char **argv)
{
	settings_load();
	if (!observe_start())
		errx(1, "out of memory");
	log_use(print_log);
	for (int i = 1; i + WORDS_OF_AN_ERROR <= argc; i += WORDS_OF_AN_ERROR)
		report(argv + i);
	return 0;
}
