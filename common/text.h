/*
 * Text for people: safe to print, and in human units. Results come back by value, so that several
 * fit in one call: printf("%s in %s", text_bytes(n).s, text_duration(ns).s). Such a `.s` lasts
 * until the end of the statement; keep the struct to keep the text.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "nanoseconds.h"

struct text {
	char s[512];
};

/*
 * Reads up to a NUL or `size` bytes, and puts '?' for all but printable ASCII. That is safe for a
 * terminal, as wide as it is long, and valid UTF-8 for JSON.
 */
struct text text_safe(const char *untrusted, size_t size);
#define TEXT_FIELD(array) text_safe(array, sizeof(array))

struct text text_format(const char *format, ...) __attribute__((format(printf, 1, 2)));
struct text text_bytes(uint64_t bytes);		    /* 512 B, 1.50 MiB */
struct text text_bit_rate(double bytes_per_second); /* 500 Mbit/s, 12.5 Gbit/s */
struct text text_duration(int64_t ns);		    /* 850 ns, 12.5 us, 3.20 s, 4m05s, 2h07m */
struct text text_libfabric(uint32_t version);	    /* 1.17, from major << 16 | minor */
struct text text_id(uint64_t id);		    /* 0x1f, as NCCL and babeltrace2 write ids */
struct text text_process(uint64_t id);		    /* 16 hex digits, as in its state file's name */

/* 8, 4K, 1.5 MiB, 1g: powers of 1024. Takes the whole text or nothing. */
bool parse_bytes(const char *text, uint64_t *bytes);
