#include "tools/install.h"

#include <err.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

bool install_find(const char *part, char path[PATH_MAX])
{
	char self[PATH_MAX];

	if (!realpath("/proc/self/exe", self)) {
		warn("cannot find %s, because /proc/self/exe does not resolve", part);
		return false;
	}
	if (snprintf(path, PATH_MAX, "%s/%s", dirname(dirname(self)), part) >= PATH_MAX ||
	    access(path, R_OK)) {
		warnx("%s is missing; run 'make', and keep bin/ and lib/ side by side", path);
		return false;
	}
	return true;
}

bool install_default_plugin(const char **plugin)
{
	static char path[PATH_MAX];

	if (!*plugin && install_find(INSTALLED_PLUGIN, path))
		*plugin = path;
	return *plugin;
}
