/* Messages go to NCCL's log. */
#pragma once

#include "nccl_abi.h"
#include "printable.h"

/* Until there is a logger, messages are dropped. NULL keeps the present one. */
void log_use(nccl_logger logger);

__attribute__((cold)) void log_at(int level, const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 4, 5)));

#define log_warn(...) log_at(NCCL_LOG_WARN, __FILE__, __LINE__, __VA_ARGS__)
#define log_info(...) log_at(NCCL_LOG_INFO, __FILE__, __LINE__, __VA_ARGS__)

/* A message that is put together in parts. What does not fit is cut off. */
struct line {
	size_t length;
	char s[960]; /* with its prefixes, NCCL's logger has room for 1024 */
};

void line_add(struct line *line, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define COPY_TEXT(array, from) copy_printable(array, sizeof(array), from, SIZE_MAX)
