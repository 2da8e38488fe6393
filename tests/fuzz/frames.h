/* An input of the wire target: a byte for the scene's variant, and then frames. */
#ifndef RAILSCOPE_TESTS_FUZZ_FRAMES_H
#define RAILSCOPE_TESTS_FUZZ_FRAMES_H

#include "plugin/util/cursor.h"

enum frame_kind {
	FRAME_MESSAGE, /* as it is */
	FRAME_CONTROL, /* in a packet of its own, whose header and sizes are made to fit */
	FRAME_STRIPE,  /* its completion data */
	FRAME_PAUSE,   /* for as many ms as its first byte says */
	FRAME_CLOSE,   /* the victim's caller closes the end that its first byte names */
	FRAME_KIND_COUNT,
};

/* A byte of kind and rail, two of size, and then the bytes. */
struct frame {
	enum frame_kind kind;
	unsigned rail;
	uint16_t size;
	const uint8_t *bytes;
};

static inline void cursor_put_frame(struct cursor *cursor, const struct frame *frame)
{
	cursor_put_byte(cursor, frame->kind << 1 | frame->rail);
	cursor_put(cursor, &frame->size, sizeof(frame->size));
	cursor_put(cursor, frame->bytes, frame->size);
}

static inline bool cursor_get_frame(struct cursor *cursor, struct frame *frame)
{
	uint8_t first = cursor_get_byte(cursor);

	*frame = (struct frame){(first >> 1) % FRAME_KIND_COUNT, .rail = first & 1};
	cursor_get(cursor, &frame->size, sizeof(frame->size));
	frame->bytes = cursor_take(cursor, frame->size);
	return !cursor->overrun;
}

#endif
