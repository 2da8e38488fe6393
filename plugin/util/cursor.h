/*
 * Reads or writes fields of varying length within bounds. An overrun is remembered and does
 * nothing else, so that a parser checks once, at its end.
 */
#pragma once

#include <string.h>

#include "plugin/util/log.h"
#include "plugin/util/numbers.h"

struct cursor {
	uint8_t *at;
	size_t left;
	bool overrun;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
	return (struct cursor){.at = (uint8_t *)bytes, .left = size};
}

/* Steps over `size` bytes and returns them, or NULL. */
static inline uint8_t *cursor_take(struct cursor *cursor, size_t size)
{
	cursor->overrun |= size > cursor->left;
	if (cursor->overrun)
		return NULL;
	cursor->at += size;
	cursor->left -= size;
	return cursor->at - size;
}

static inline void cursor_put(struct cursor *cursor, const void *bytes, size_t size)
{
	uint8_t *to = cursor_take(cursor, size);

	if (to)
		memcpy(to, bytes, size);
}

/* Gives zeros after an overrun. */
static inline void cursor_get(struct cursor *cursor, void *bytes, size_t size)
{
	const uint8_t *from = cursor_take(cursor, size);

	if (from)
		memcpy(bytes, from, size);
	else
		memset(bytes, 0, size);
}

static inline void cursor_put_byte(struct cursor *cursor, size_t value)
{
	cursor_put(cursor, &(uint8_t){(uint8_t)value}, 1);
}

static inline uint8_t cursor_get_byte(struct cursor *cursor)
{
	uint8_t value;

	cursor_get(cursor, &value, 1);
	return value;
}

/* Text is a byte of length and then its characters. */
static inline void cursor_put_text(struct cursor *cursor, const char *text, size_t longest)
{
	size_t length = MIN(strlen(text), MIN(longest, UINT8_MAX));

	cursor_put_byte(cursor, length);
	cursor_put(cursor, text, length);
}

static inline void cursor_get_text(struct cursor *cursor, char *text, size_t room)
{
	size_t length = cursor_get_byte(cursor);
	const uint8_t *from = cursor_take(cursor, length);

	copy_printable(text, room, from ? (const char *)from : "", length);
}
