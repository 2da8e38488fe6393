#include "plugin/nics/files.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Far above any rate, and small enough to be turned into Mbit/s. */
enum { WHOLE_MOST = 1000000 };

struct file_path file_path(const char *format, ...)
{
	struct file_path path;
	va_list arguments;

	va_start(arguments, format);
	if ((size_t)vsnprintf(path.s, sizeof(path.s), format, arguments) >= sizeof(path.s))
		path.s[0] = '\0';
	va_end(arguments);
	return path;
}

bool file_exists(const struct file_path *directory, const char *name)
{
	return *directory->s && !access(file_path("%s/%s", directory->s, name).s, F_OK);
}

struct file_text file_read(const struct file_path *directory, const char *name)
{
	struct file_text text = {""};
	struct file_path path = file_path("%s/%s", directory->s, name);
	int fd = *directory->s ? open(path.s, O_RDONLY | O_CLOEXEC | O_NOCTTY) : -1;

	if (fd < 0)
		return text;

	ssize_t size = read(fd, text.s, sizeof(text.s) - 1);

	close(fd);
	if (size > 0 && text.s[size - 1] == '\n')
		text.s[size - 1] = '\0';
	return text;
}

bool number_parse(const char *text, uint64_t *number)
{
	char *end;

	if (!isdigit((unsigned char)*text))
		return false;
	errno = 0;
	*number = strtoull(text, &end, 10);
	return !errno && (!*end || *end == '\n');
}

bool file_read_number(const struct file_path *directory, const char *name, uint64_t *number)
{
	return number_parse(file_read(directory, name).s, number);
}

uint32_t tenths_parse(const char *text)
{
	char *end;
	unsigned long whole = strtoul(text, &end, 10);

	if (!isdigit((unsigned char)*text) || whole > WHOLE_MOST)
		return 0;
	return (uint32_t)whole * 10 +
	       (*end == '.' && isdigit((unsigned char)end[1]) ? (uint32_t)(end[1] - '0') : 0);
}
