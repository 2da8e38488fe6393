#include "plugin/fabric/descriptors.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "plugin/base/numbers.h"
#include "plugin/base/parse.h"

enum { NEAR = 8 };

int descriptors_next(void)
{
	int fd = eventfd(0, EFD_CLOEXEC);

	if (fd >= 0)
		close(fd);
	return fd;
}

/* For when there is no /proc, or no descriptor left to read it with. */
static int search_every_number(descriptor_visitor *visit, void *argument)
{
	struct rlimit limit = {0};

	getrlimit(RLIMIT_NOFILE, &limit);
	for (int fd = 0; (rlim_t)fd < MIN(limit.rlim_cur, (rlim_t)MIB); fd++) {
		if (visit(fd, argument))
			return fd;
	}
	return -1;
}

int descriptors_search(descriptor_visitor *visit, void *argument)
{
	DIR *open = opendir("/proc/self/fd");
	int found = -1, fd;

	if (!open)
		return search_every_number(visit, argument);
	for (const struct dirent *entry; found < 0 && (entry = readdir(open));) {
		if (integer_parse(entry->d_name, 0, INT_MAX, &fd) && visit(fd, argument))
			found = fd;
	}
	closedir(open);
	return found;
}

int descriptors_search_near(int guess, descriptor_visitor *visit, void *argument)
{
	for (int step = 0; step <= 2 * NEAR; step++) {
		int fd = step % 2 ? guess - (step + 1) / 2 : guess + step / 2;

		if (fd >= 0 && visit(fd, argument))
			return fd;
	}
	return descriptors_search(visit, argument);
}

int descriptors_search_polled(int poller, descriptor_visitor *visit, void *argument)
{
	static const char label[] = "tfd:";
	char line[256];
	int found = -1;

	snprintf(line, sizeof(line), "/proc/self/fdinfo/%d", poller);

	FILE *info = fopen(line, "re");

	if (!info)
		return -1;
	while (found < 0 && fgets(line, sizeof(line), info)) {
		if (strncmp(line, label, strlen(label)) != 0)
			continue;

		int fd = (int)strtol(line + strlen(label), NULL, 10);

		if (visit(fd, argument))
			found = fd;
	}
	fclose(info);
	return found;
}
