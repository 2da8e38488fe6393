#pragma once

#include <stdbool.h>

/* The first line of a file, without its newline. Empty if it cannot be read. */
struct sysfs_value {
	char text[64];
};

__attribute__((format(printf, 1, 2))) struct sysfs_value sysfs_read(const char *path_format, ...);
__attribute__((format(printf, 1, 2))) bool sysfs_exists(const char *path_format, ...);
