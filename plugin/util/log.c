#include "plugin/util/log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "plugin/util/numbers.h"

static _Atomic(nccl_logger) current_logger;

void log_use(nccl_logger logger)
{
	if (logger)
		current_logger = logger;
}

static void line_add_list(struct line *line, const char *format, va_list arguments)
{
	size_t room = sizeof(line->s) - line->length;
	int wanted = vsnprintf(line->s + line->length, room, format, arguments);

	if (wanted > 0)
		line->length += MIN((size_t)wanted, room - 1);
}

void line_add(struct line *line, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	line_add_list(line, format, arguments);
	va_end(arguments);
}

void log_at(int level, const char *file, int line, const char *format, ...)
{
	nccl_logger logger = current_logger;
	struct line message = {0};
	va_list arguments;

	if (!logger)
		return;
	va_start(arguments, format);
	line_add_list(&message, format, arguments);
	va_end(arguments);
	logger(level, NCCL_SUBSYSTEM_INIT | NCCL_SUBSYSTEM_NET, file, line, "NET/Railscope: %s",
	       message.s);
}
