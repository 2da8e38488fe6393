/* The variables with which a test chooses its GPU. */
#include <string.h>

#include "tests/nccl/cuda/standin.h"

static bool has_usual_value(const char *name, const char *usual, const char *other)
{
	const char *value = getenv(name);

	if (!value || !strcmp(value, usual))
		return true;
	if (strcmp(value, other) != 0)
		give_up("%s is \"%s\", and must be %s or %s", name, value, usual, other);
	return false;
}

int gpu_arch(void)
{
	return has_usual_value("STANDIN_GPU_ARCH", "90", "80") ? ARCH_HOPPER : ARCH_AMPERE;
}

bool gpu_has_dmabuf(void)
{
	return has_usual_value("STANDIN_GPU_DMABUF", "1", "0");
}

const char *gpu_bus_id(void)
{
	const char *id = getenv("STANDIN_GPU_BUS_ID");

	return id ? id : "0000:13:00.0";
}
