#include "exporter/janitor.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "order.h"

static int by_owner_newest_first(const void *a, const void *b)
{
	const struct expired *x = a, *y = b;

	return ORDER(x->owner, y->owner) ?: ORDER(y->ended, x->ended);
}

static void remove_file(struct janitor *janitor, const char *state_dir, uint64_t process)
{
	char *path;

	if (asprintf(&path, "%s/" STATE_FILE_NAME_FORMAT, state_dir, process) < 0)
		return;
	if (!unlink(path)) {
		janitor->removed++;
	} else if (errno != ENOENT && !janitor->warned) {
		warn("ended processes' files will pile up unless the exporter runs as root or as "
		     "the directory's owner: cannot remove %s",
		     path);
		janitor->warned = true;
	}
	free(path);
}

void janitor_sweep(struct janitor *janitor, const struct model *model)
{
	size_t count = model->expired_count;
	struct expired *files = count ? calloc(count, sizeof(*files)) : NULL;

	if (!files)
		return;
	memcpy(files, model->expired, count * sizeof(*files));
	qsort(files, count, sizeof(*files), by_owner_newest_first);
	for (size_t i = 0, newest = 0, bytes = 0; i < count; i++) {
		if (files[i].owner != files[newest].owner)
			newest = i;
		bytes = (i == newest ? 0 : bytes) + files[i].bytes;
		if (i - newest >= USER_EXPIRED_FILES_MAX || bytes > USER_EXPIRED_BYTES_MAX ||
		    llabs(model->time - files[i].ended) > janitor->keep)
			remove_file(janitor, model->state_dir, files[i].process);
	}
	free(files);
}
