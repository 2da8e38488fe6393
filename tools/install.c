#include "tools/install.h"

#include <err.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/*
 * `make install` leaves this, since LIBDIR may be anywhere. It has to be resolved, because the
 * plugin looks for its tracepoints beside the name that it was loaded by.
 */
#define LINK_TO_PLUGIN "lib/railscope/libnccl-net-railscope.so"

static bool resolve(const char *prefix, const char *part, char path[PATH_MAX])
{
	char joined[PATH_MAX];

	return snprintf(joined, sizeof(joined), "%s/%s", prefix, part) < PATH_MAX &&
	       realpath(joined, path) && !access(path, R_OK);
}

bool install_find(const char *part, char path[PATH_MAX])
{
	char self[PATH_MAX];

	if (!realpath("/proc/self/exe", self)) {
		warn("cannot find %s, because /proc/self/exe does not resolve", part);
		return false;
	}

	const char *prefix = dirname(dirname(self));

	if (!strcmp(part, INSTALLED_PLUGIN) && resolve(prefix, LINK_TO_PLUGIN, path))
		return true;
	if (resolve(prefix, part, path))
		return true;
	warnx("%s/%s is missing; run 'make', and keep bin/ and lib/ side by side", prefix, part);
	return false;
}

bool install_default_plugin(const char **plugin)
{
	static char path[PATH_MAX];

	if (!*plugin && install_find(INSTALLED_PLUGIN, path))
		*plugin = path;
	return *plugin;
}
