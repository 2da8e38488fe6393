#include "exporter/gzip.h"

#include <stdbool.h>
#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

enum { GZIP_WINDOW_BITS = 15 + 16, MEMORY_LEVEL = 8 };

struct gzip {
	z_stream stream;
	FILE *packed;
};

static bool pump(struct gzip *gzip, int flush)
{
	Bytef chunk[16384];

	do {
		gzip->stream.next_out = chunk;
		gzip->stream.avail_out = sizeof(chunk);
		if (deflate(&gzip->stream, flush) == Z_STREAM_ERROR)
			return false;
		fwrite(chunk, 1, sizeof(chunk) - gzip->stream.avail_out, gzip->packed);
	} while (!gzip->stream.avail_out);
	return !ferror(gzip->packed);
}

static ssize_t gzip_write(void *cookie, const char *data, size_t bytes)
{
	struct gzip *gzip = cookie;

	gzip->stream.next_in = (const Bytef *)data;
	gzip->stream.avail_in = (uInt)bytes;
	return pump(gzip, Z_NO_FLUSH) ? (ssize_t)bytes : 0;
}

static int gzip_close(void *cookie)
{
	struct gzip *gzip = cookie;
	bool whole = pump(gzip, Z_FINISH);

	deflateEnd(&gzip->stream);
	free(gzip);
	return whole ? 0 : EOF;
}

FILE *gzip_open(FILE *packed)
{
	const cookie_io_functions_t calls = {.write = gzip_write, .close = gzip_close};
	struct gzip *gzip = calloc(1, sizeof(*gzip));

	if (!gzip || deflateInit2(&gzip->stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS,
				  MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK) {
		free(gzip);
		return NULL;
	}
	gzip->packed = packed;

	FILE *out = fopencookie(gzip, "w", calls);

	if (!out)
		gzip_close(gzip);
	return out;
}
