/*
 * Files in sysfs. A read may wait for the NIC's firmware for minutes, so these use no stream, whose
 * lock `exit` would wait for. Testing and listing paths asks no driver, and is quick.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Empty if it was too long, so that nothing is found under it. */
struct file_path {
	char s[512];
};

/* Without the last newline. Empty if it cannot be read. */
struct file_text {
	char s[1024];
};

struct file_path file_path(const char *format, ...) __attribute__((format(printf, 1, 2)));
bool file_exists(const struct file_path *directory, const char *name);
struct file_text file_read(const struct file_path *directory, const char *name);

/* These take only a whole unsigned decimal number: a driver may say "N/A (no PMA)", or -1. */
bool number_parse(const char *text, uint64_t *number);
bool file_read_number(const struct file_path *directory, const char *name, uint64_t *number);
/* The number that the text begins with, times ten: 25 for "2.5 GT/s". 0 if there is none. */
uint32_t tenths_parse(const char *text);
