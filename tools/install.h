/* Finds the other parts of this build: bin/ and lib/ lie side by side, wherever they were put. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#define INSTALLED_PLUGIN   "lib/libnccl-net-railscope.so"
#define INSTALLED_EXPORTER "bin/railscope-exporter"

/* If the part is not there, says so on stderr and returns false. */
bool install_find(const char *part, char path[PATH_MAX]);

/* Points *plugin at ours, unless it names one already. Fails as install_find() does. */
bool install_default_plugin(const char **plugin);
