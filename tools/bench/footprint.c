#include "tools/bench/footprint.h"

#include <dirent.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/options.h"

static int64_t count_entries(const char *path)
{
	DIR *directory = opendir(path);
	int64_t count = 0;

	if (!directory)
		err(EXIT_CANNOT_RUN, "cannot read %s", path);
	for (const struct dirent *entry; (entry = readdir(directory));)
		count += *entry->d_name != '.';
	closedir(directory);
	return count;
}

/* The figure in /proc/self/status is cheaper, but lags by some pages for each CPU. */
static int64_t anonymous_bytes(void)
{
	static const char path[] = "/proc/self/smaps_rollup", label[] = "Anonymous:";
	FILE *file = fopen(path, "re");
	int64_t kib = 0;

	if (!file)
		err(EXIT_CANNOT_RUN, "cannot read %s", path);
	for (char line[256]; fgets(line, sizeof(line), file);) {
		if (!strncmp(line, label, strlen(label)))
			kib = strtoll(line + strlen(label), NULL, 10);
	}
	fclose(file);
	return kib * 1024;
}

struct footprint footprint_take(void)
{
	return (struct footprint){
		.bytes = anonymous_bytes(),
		.descriptors = count_entries("/proc/self/fd") - 1, /* less the one that counts */
		.threads = count_entries("/proc/self/task"),
	};
}
