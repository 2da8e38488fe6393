/*
 * Where NCCL has loaded the network plugin too, which it does first, this library hands out that
 * one's tables. The process then has one state file, with both its waits and its collectives.
 */
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/nccl/profiler.h"

#define NETWORK_PLUGIN "libnccl-net-railscope.so"

/* It may have been loaded by its path, and then only its file tells it. */
static void *find_network_plugin(void)
{
	char own[PATH_MAX], path[PATH_MAX + sizeof(NETWORK_PLUGIN)];
	void *library = dlopen(NETWORK_PLUGIN, RTLD_LAZY | RTLD_NOLOAD);
	Dl_info self;

	if (library || !dladdr(&ncclProfiler_v5, &self) || !realpath(self.dli_fname, own))
		return library;
	snprintf(path, sizeof(path), "%s/" NETWORK_PLUGIN, dirname(own));
	return dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
}

static void adopt(void *library, const char *symbol, void *table, size_t size)
{
	const void *theirs = dlsym(library, symbol);

	if (theirs)
		memcpy(table, theirs, size);
}

#define ADOPT(library, table) adopt(library, #table, &(table), sizeof(table))

__attribute__((constructor)) static void forward(void)
{
	void *library = find_network_plugin();

	if (!library)
		return;
	ADOPT(library, ncclProfiler_v5);
	ADOPT(library, ncclProfiler_v4);
	ADOPT(library, ncclProfiler_v3);
	ADOPT(library, ncclProfiler_v2);
}
