#include "exporter/janitor.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "exporter/order.h"

static int newest_first(const void *a, const void *b)
{
	const struct expired *x = a, *y = b;

	return ORDER(y->ended, x->ended);
}

static void remove_file(struct janitor *janitor, const char *state_dir, uint64_t process)
{
	char *path;

	if (asprintf(&path, "%s/%s" STATE_FILE_SUFFIX, state_dir, process_label(process).s) < 0)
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

void janitor_sweep(struct janitor *janitor, struct model *model)
{
	if (!model->expired_count)
		return;
	qsort(model->expired, model->expired_count, sizeof(*model->expired), newest_first);
	for (size_t i = 0; i < model->expired_count; i++) {
		const struct expired *expired = &model->expired[i];

		if (i >= EXPIRED_FILES_MAX || llabs(model->time - expired->ended) > janitor->keep)
			remove_file(janitor, model->state_dir, expired->process);
	}
}
