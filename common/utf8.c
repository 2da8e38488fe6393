#include "common/utf8.h"

#include <stddef.h>
#include <stdint.h>

/* The length of the printable character at `bytes`, or 0. */
static size_t character_length(const unsigned char *bytes)
{
	/* Below these, a sequence is overlong; U+0080 to U+009F are control characters. */
	static const uint32_t least[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};

	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
		return bytes[0] >= ' ' && bytes[0] <= '~';

	size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	uint32_t code = bytes[0] & (0x7fU >> length);

	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3fU);
	}
	if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	return length;
}

void utf8_clean(char *text)
{
	while (*text) {
		size_t length = character_length((const unsigned char *)text);

		if (length)
			text += length;
		else
			*text++ = '?';
	}
}
