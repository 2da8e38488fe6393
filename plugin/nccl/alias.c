#include "plugin/nccl/alias.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plugin/util/log.h"

#define DEFAULT_PLUGIN "libnccl-net.so"
#define ALIAS_FILE     "railscope/nccl-net-alias.so"
#define AT_STAKE \
	"NCCL 2.28 to 2.30.2 will lose the plugin if the job destroys all its communicators and " \
	"makes new ones"

/* Set while one thread loads the alias, and for good unless another plugin had the name. */
static atomic_bool claimed;

/* Returns whether a loaded library has the name. That may be the plugin itself, by a link. */
static bool name_is_taken(const struct nccl_net_v11 *ours)
{
	void *library = dlopen(DEFAULT_PLUGIN, RTLD_LAZY | RTLD_NOLOAD);

	if (!library)
		return false;
	if (dlsym(library, "ncclNetPlugin_v11") != ours)
		log_info("another library is loaded as " DEFAULT_PLUGIN ", so " AT_STAKE
			 ". Unload that library, or keep one communicator.");
	dlclose(library);
	return true;
}

/* The plugin may have been loaded through a link from another directory. */
static void *open_alias(void)
{
	char plugin[PATH_MAX], path[PATH_MAX + sizeof(ALIAS_FILE)];
	Dl_info self;

	if (!dladdr(&claimed, &self) || !realpath(self.dli_fname, plugin))
		return NULL;
	snprintf(path, sizeof(path), "%s/" ALIAS_FILE, dirname(plugin));
	return dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
}

static void fill(void *alias, const char *symbol, const void *table, size_t size)
{
	void *blank = dlsym(alias, symbol);

	if (blank)
		memcpy(blank, table, size);
}

/* NCCL loads plugins under the lock that it holds for this init, so it never sees a blank table. */
void alias_load(const struct nccl_net_v11 *v11, const struct nccl_net_v12 *v12,
		const struct nccl_profiler_v5 *profiler)
{
	if (atomic_exchange(&claimed, true))
		return;
	if (name_is_taken(v11)) {
		claimed = false;
		return;
	}

	void *alias = open_alias();

	if (!alias) {
		log_info("cannot load " ALIAS_FILE " from the plugin's directory, so " AT_STAKE
			 ". Install that file with the plugin.");
		return;
	}
	fill(alias, "ncclNetPlugin_v11", v11, sizeof(*v11));
	fill(alias, "ncclNetPlugin_v12", v12, sizeof(*v12));
	fill(alias, "ncclProfiler_v5", profiler, sizeof(*profiler));
}
