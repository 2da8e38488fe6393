#pragma once

#include <stddef.h>

/*
 * Copies at most `size` bytes of text, cut to fit, with '?' for all but printable ASCII. The rest
 * of `to` is zeroed.
 */
static inline void copy_printable(char *to, size_t room, const char *from, size_t size)
{
	size_t i = 0;

	for (; i + 1 < room && i < size && from[i]; i++)
		to[i] = (char)(from[i] >= ' ' && from[i] <= '~' ? from[i] : '?');
	for (; i < room; i++)
		to[i] = '\0';
}
