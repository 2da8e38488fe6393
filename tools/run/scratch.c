#include "tools/run/scratch.h"

#include <dirent.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "plugin/util/numbers.h"

bool scratch_create(struct scratch *scratch)
{
	const char *parents[] = {getenv("TMPDIR"), "/dev/shm", "/tmp"};

	for (size_t i = 0; i < COUNT_OF(parents); i++) {
		if (!parents[i] || !*parents[i])
			continue;
		snprintf(scratch->path, sizeof(scratch->path), "%s/railscope-XXXXXX", parents[i]);
		if (mkdtemp(scratch->path)) {
			setenv("RAILSCOPE_STATE_DIR", scratch->path, 1);
			return true;
		}
	}
	warn("cannot make a directory under TMPDIR, /dev/shm or /tmp");
	scratch->path[0] = '\0';
	return false;
}

void scratch_remove(struct scratch *scratch)
{
	DIR *directory = opendir(scratch->path);

	if (!directory)
		return;
	for (const struct dirent *entry; (entry = readdir(directory));)
		if (entry->d_type != DT_DIR)
			unlinkat(dirfd(directory), entry->d_name, 0);
	closedir(directory);
	rmdir(scratch->path);
	scratch->path[0] = '\0';
}

static void report_skipped(void *context, const char *file, enum skip_reason reason)
{
	static bool reported;

	(void)context;
	if (!reported)
		warnx("cannot read the plugin's state file %s: %s", file, skip_reason_name(reason));
	reported = true;
}

void scratch_read(const struct scratch *scratch, bool wants_events,
		  void (*found)(void *context, const char *file,
				const struct state_snapshot *state),
		  void *context)
{
	state_scan(scratch->path, &(struct state_visitor){
					  .found = found,
					  .skipped = report_skipped,
					  .context = context,
					  .wants_events = wants_events,
				  });
}
