/* Values as people type them. Nothing here depends on the host program's locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Cuts the white space off both ends, in place. */
char *trim(char *text);
/* And then a pair of quotes, which nccl.conf and a container's env file pass on as they stand. */
char *unquote(char *text);

/* Each takes the whole text or fails, and leaves its result alone when it fails. */
bool duration_parse(const char *text, int64_t *ns); /* 250ms, 2s, 1.5 m, 1h, bare seconds */
bool integer_parse(const char *text, int least, int most, int *value);
bool switch_parse(const char *text, bool *on); /* on, 1, yes, true; off, 0, no, false */

/*
 * What a setting that names a directory means: NULL for a word that switches it off, `fallback` for
 * nothing or a word that switches it on, and otherwise the path. It changes `text` as unquote()
 * does.
 */
const char *directory_parse(char *text, const char *fallback);

/* The single-character edits that turn one into the other, ignoring case. Long names are cut. */
size_t edit_distance(const char *a, const char *b);
