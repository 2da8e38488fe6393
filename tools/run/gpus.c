#include "tools/run/gpus.h"

#include <ctype.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

#include "plugin/util/numbers.h"

/* From the runtime that gpu_assess() has loaded, and that stays loaded. */
static void *runtime_function(const char *name)
{
	static const char *const libraries[] = {"libcudart.so.13", "libcudart.so.12",
						"libcudart.so.11.0"};
	static void *runtime;

	for (size_t i = 0; i < COUNT_OF(libraries) && !runtime; i++)
		runtime = dlopen(libraries[i], RTLD_NOW | RTLD_NOLOAD);
	return runtime ? dlsym(runtime, name) : NULL;
}

struct text gpu_pci_path(int gpu)
{
	int (*count_gpus)(int *) = runtime_function("cudaGetDeviceCount");
	int (*get_bus_id)(char *, int, int) = runtime_function("cudaDeviceGetPCIBusId");
	char id[32] = "", path[PATH_MAX];
	int count = 0;

	if (!count_gpus || !get_bus_id || count_gpus(&count) || gpu >= count ||
	    get_bus_id(id, sizeof(id) - 1, gpu))
		return (struct text){""};
	for (char *at = id; *at; at++)
		*at = (char)tolower((unsigned char)*at);

	struct text link = text_format("/sys/bus/pci/devices/%s", id);

	return realpath(link.s, path) ? text_safe(path, SIZE_MAX) : link;
}

bool gpu_select(int gpu)
{
	int (*set_device)(int) = runtime_function("cudaSetDevice");

	return set_device && !set_device(gpu);
}
