#include "plugin/util/sysfs.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct sysfs_value sysfs_read(const char *path_format, ...)
{
	struct sysfs_value value = {""};
	char path[PATH_MAX];
	va_list arguments;

	va_start(arguments, path_format);
	vsnprintf(path, sizeof(path), path_format, arguments);
	va_end(arguments);

	FILE *file = fopen(path, "re");

	if (!file)
		return value;
	if (fgets(value.text, sizeof(value.text), file))
		value.text[strcspn(value.text, "\n")] = '\0';
	fclose(file);
	return value;
}

bool sysfs_exists(const char *path_format, ...)
{
	char path[PATH_MAX];
	va_list arguments;

	va_start(arguments, path_format);
	vsnprintf(path, sizeof(path), path_format, arguments);
	va_end(arguments);
	return access(path, F_OK) == 0;
}
