/* Values as people type them. Nothing here depends on the host program's locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Cuts the white space off both ends, in place. */
char *trim(char *text);

/* Each takes the whole text or fails, and leaves its result alone when it fails. */
bool duration_parse(const char *text, int64_t *ns); /* 250ms, 2s, 1.5 m, 1h, bare seconds */
bool integer_parse(const char *text, int least, int most, int *value);

/* The single-character edits that turn one into the other, ignoring case. Long names are cut. */
size_t edit_distance(const char *a, const char *b);
