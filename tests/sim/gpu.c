#include "tests/sim/gpu.h"

#include <string.h>
#include <sys/mman.h>

#include "tests/sim/faults.h"
#include "tests/sim/heap.h"
#include "tests/sim/report.h"

/* As large as the ledger's arena, for which it stands. */
static char *window;

__attribute__((constructor)) static void map_window(void)
{
	window = heap_map(ARENA_BYTES, PROT_NONE, MAP_PRIVATE);
}

char *gpu_address(const struct buffer *buffer)
{
	return buffer->on_gpu ? window + (buffer->bytes - ledger_arena) : buffer->bytes;
}

bool gpu_holds(const void *address)
{
	return (uintptr_t)address - (uintptr_t)window < ARENA_BYTES;
}

char *gpu_reach(const void *address)
{
	return gpu_holds(address) ? ledger_arena + ((const char *)address - window)
				  : (char *)address;
}

void gpu_check_visible(const struct buffer *buffer)
{
	for (unsigned rail = 0; rail < RAILS_MAX && buffer->on_gpu && scenario.needs_flush;
	     rail++) {
		const struct adapter *adapter = &network.adapters[buffer->host][rail];

		require(buffer->written_at[rail] <= adapter->flushed_at, INVARIANT_DELIVERY,
			"what %s wrote of message %u is not visible to the GPU", adapter->name,
			buffer->message);
	}
}

/* CUDA's calls. Each host has one GPU, with its own number; the last one decides for all. */

enum { GPUDIRECT_SUPPORTED = 116, DMABUF_SUPPORTED = 124 };
enum { TO_OWNER = 100, HOST_MEMORY = 1, DEVICE_MEMORY = 2, INVALID_VALUE = 1 };

static int current_gpu;

static int count_gpus(int *count)
{
	*count = (int)scenario.hosts;
	return 0;
}

static int get_attribute(int *value, int attribute, int gpu)
{
	bool last = gpu == (int)scenario.hosts - 1;

	*value = !last || scenario.gpudirect;
	return attribute == GPUDIRECT_SUPPORTED ? 0 : INVALID_VALUE;
}

static int get_driver_attribute(int *value, int attribute, int gpu)
{
	*value = gpu != (int)scenario.hosts - 1 || scenario.dmabuf;
	return attribute == DMABUF_SUPPORTED ? 0 : INVALID_VALUE;
}

static int describe_pointer(int *type_and_gpu, const void *memory)
{
	type_and_gpu[0] = gpu_holds(memory) ? DEVICE_MEMORY : HOST_MEMORY;
	type_and_gpu[1] = gpu_holds(memory) ? (int)ledger_find(gpu_reach(memory))->host : 0;
	return 0;
}

static int get_gpu(int *gpu)
{
	*gpu = current_gpu;
	return 0;
}

static int set_gpu(int gpu)
{
	current_gpu = gpu;
	return 0;
}

static int flush_writes(int target, int scope)
{
	tell("h%d has the driver flush", current_gpu);
	require(faults_struck() && !target && scope == TO_OWNER, INVARIANT_API,
		"the driver is asked to flush wrongly, or while all is well");
	for (unsigned rail = 0; rail < RAILS_MAX; rail++)
		network.adapters[current_gpu][rail].flushed_at = world.now;
	return 0;
}

static const struct symbol {
	const char *library;
	const char *name;
	void *address;
} symbols[] = {
	{"libcudart.so.12", "cudaGetDeviceCount", count_gpus},
	{"libcudart.so.12", "cudaDeviceGetAttribute", get_attribute},
	{"libcudart.so.12", "cudaPointerGetAttributes", describe_pointer},
	{"libcudart.so.12", "cudaGetDevice", get_gpu},
	{"libcudart.so.12", "cudaSetDevice", set_gpu},
	{"libcudart.so.12", "cudaDeviceFlushGPUDirectRDMAWrites", flush_writes},
	{"libcuda.so.1", "cuDeviceGetAttribute", get_driver_attribute},
};

void *__wrap_dlopen(const char *name, int flags), *__wrap_dlsym(void *library, const char *name);

/* The linker routes the plugin's calls here. A library's handle is its name. */
void *__wrap_dlopen(const char *name, int flags)
{
	(void)flags;
	for (size_t i = 0; i < COUNT_OF(symbols); i++) {
		if (strcmp(symbols[i].library, name) == 0)
			return (void *)symbols[i].library;
	}
	return NULL;
}

void *__wrap_dlsym(void *library, const char *name)
{
	for (size_t i = 0; i < COUNT_OF(symbols); i++) {
		if (strcmp(symbols[i].library, library) == 0 && strcmp(symbols[i].name, name) == 0)
			return symbols[i].address;
	}
	return NULL;
}
