#include "plugin/telemetry/cleanup.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "order.h"
#include "plugin/util/clock.h"
#include "state_file.h"

/* The directory is memory, and a container's may have only 64 MiB, which NCCL needs too. */
enum { ENDED_FILES_KEPT = 32, ENDED_BYTES_KEPT = 6 << 20 };

struct ended {
	const char *name;
	int64_t changed; /* 0 unless it is ours, and its process has ended */
	int64_t bytes;
};

static int is_state_file(const struct dirent *entry)
{
	return fnmatch("????????????????" STATE_FILE_SUFFIX, entry->d_name, 0) == 0;
}

static struct ended look_at(int directory, const char *name)
{
	struct ended file = {.name = name};
	struct stat status;
	int fd = openat(directory, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

	if (fd < 0)
		return file;
	if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
	    state_file_lock(fd) == STATE_LOCK_FREE) {
		file.changed = status.st_mtim.tv_sec * NS_PER_S + status.st_mtim.tv_nsec;
		file.bytes = status.st_blocks * S_BLKSIZE;
	}
	close(fd);
	return file;
}

static int newest_first(const void *left, const void *right)
{
	const struct ended *a = left, *b = right;

	return ORDER(b->changed, a->changed);
}

static void remove_oldest(int directory, struct dirent **entries, size_t count)
{
	struct ended *files = calloc(count, sizeof(*files));
	int64_t bytes = 0;

	if (!files)
		return;
	for (size_t i = 0; i < count; i++)
		files[i] = look_at(directory, entries[i]->d_name);
	qsort(files, count, sizeof(*files), newest_first);
	for (size_t i = 0; i < count && files[i].changed; i++) {
		bytes += files[i].bytes;
		if (i >= ENDED_FILES_KEPT || bytes > ENDED_BYTES_KEPT)
			unlinkat(directory, files[i].name, 0);
	}
	free(files);
}

void cleanup_ended_files(int directory)
{
	struct dirent **entries = NULL;
	int count = scandirat(directory, ".", &entries, is_state_file, NULL);

	if (count > 0)
		remove_oldest(directory, entries, (size_t)count);
	while (count > 0)
		free(entries[--count]);
	free(entries);
}
